// `schedule: 'upstream'`: loads what a live upstream load has just made ready or stale.
import type { Pipeline } from '../src/core/define/pipeline.js';
import { describePartitions, periodsReading } from '../src/core/plan/dependencies.js';
import { planFollowUp, type News } from '../src/core/plan/routine.js';
import { extentOf, uniquePeriods } from '../src/core/plan/selection.js';
import { truncate } from '../src/core/text.js';
import type { BackfillRow } from '../src/store/backfills.js';
import { lock, now as readClock, type Session } from '../src/store/database.js';
import { readLedger } from '../src/store/ledger.js';
import { followersWithNews, postponeNews, takeNews } from '../src/store/news.js';
import { hasFitterWorker } from '../src/store/workers.js';
import type { Dependencies } from './dependencies.js';
import { refreshMembers } from './members.js';
import { queueRoutine } from './routine.js';

export async function followUpstreams(dependencies: Dependencies): Promise<void> {
  const { config, db, workflows } = dependencies;
  const followers = config.pipelines.filter(({ followsUpstream }) => followsUpstream);
  if (followers.length === 0) return;
  const withNews = await followersWithNews(db);
  // In dependency order, so that a pipeline finds the runs of its other upstreams queued.
  for (const pipeline of followers.filter(({ name }) => withNews.has(name))) {
    if (await hasFitterWorker(db, pipeline.name, pipeline)) continue;
    await refreshMembers(dependencies, pipeline);
    const backfill = await db.transaction((session) => follow(session, pipeline));
    if (backfill) await workflows.launch(backfill);
  }
}

async function follow(session: Session, pipeline: Pipeline): Promise<BackfillRow | undefined> {
  const { name, calendar } = pipeline;
  await lock(session, `schedule ${name}`);
  const rows = await takeNews(session, name);
  const now = await readClock(session);

  // What isn't complete yet gets its turn when it is, since the upstream may have nothing more to say by then.
  const early = rows.flatMap((row) => {
    const dueAt = calendar
      .between(row.start, row.end)
      .map((period) => calendar.completeAt(period))
      .find((at) => at > now);
    return dueAt === undefined ? [] : [{ ...row, dueAt }];
  });
  await postponeNews(session, name, early);

  const heard = pipeline.dependencies.flatMap((dependency) =>
    rows
      .filter(({ upstream }) => upstream === dependency.upstream.name)
      .map(({ member, start, isFirst }) => {
        const period = dependency.upstream.calendar.at(start);
        const news: News = { pipeline: dependency.upstream, member, period, isFirst };
        return { news, readers: periodsReading(pipeline, dependency, period) };
      }),
  );
  const readers = uniquePeriods(heard.flatMap((item) => item.readers));
  if (readers.length === 0) return undefined;

  const news = heard.map((item) => item.news);
  const ledger = await readLedger(session, [pipeline], {
    range: pipeline.afterPrevious ? undefined : extentOf(readers),
    now,
  });
  const reason = truncate(`after ${describePartitions(news)}`, 200);
  return queueRoutine(session, pipeline, planFollowUp(pipeline, news, ledger), ledger, {
    kind: 'upstream',
    reason,
    at: now,
  });
}
