import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { fileURLToPath } from 'node:url';
import { NativeConnection, Worker } from '@temporalio/worker';
import { z } from 'zod';
import type { Dependencies } from '../../activities/dependencies.js';
import { createActivities } from '../../activities/index.js';
import type { Config } from '../core/define/config.js';
import { SECOND } from '../core/time/duration.js';
import { InputError } from '../core/errors.js';
import { Redactor } from '../core/redact.js';
import { DEFAULT_TIMING } from '../core/timing.js';
import { validate } from '../core/validate.js';
import { workflowIds } from '../protocol.js';
import { now } from '../store/database.js';
import { projectId, schemaVersion } from '../store/migrate.js';
import { markAlive, markStopped } from '../store/workers.js';
import type { RunningWorker, WorkerOptions } from '../core/api/tidemark.js';
import { loadConfig, noConfigError } from '../project/load-config.js';
import { createLogger, installTemporalRuntime } from './logger.js';
import { prepareDatabase } from '../project/prepare.js';
import { askAllMembers } from '../project/register.js';
import { openDatabase } from '../client/project.js';
import { loadSettings, type Env } from '../project/settings.js';
import { connectTemporal, Temporal, temporalSettings, temporalUnreachable } from '../project/temporal.js';
import { repeat, upkeepChores, type Chore } from './upkeep.js';

const WORKFLOW_BUNDLE = fileURLToPath(new URL('../../workflow-bundle.js', import.meta.url));

type Closer = () => Promise<unknown>;

export async function runWorker(options: WorkerOptions): Promise<RunningWorker> {
  const env = loadSettings(options.env);
  const config = await loadConfig(options.config, env);
  if (!config) throw noConfigError();

  const closers: Closer[] = [];
  const closeAll = async (): Promise<void> => {
    for (const close of closers.splice(0).reverse()) await close().catch(() => {});
  };
  try {
    const worker = await launch(config, env, options, closers);
    const done = worker.done.finally(closeAll);
    return { ...worker, done, stop: () => worker.stop().then(() => done) };
  } catch (error) {
    await closeAll();
    throw error;
  }
}

async function launch(
  given: Config,
  env: Env,
  options: WorkerOptions,
  closers: Closer[],
): Promise<RunningWorker> {
  const slots = validate(
    'Worker slots',
    z.int().min(1),
    options.slots ?? Number(env.TIDEMARK_WORKER_SLOTS || 32),
  );
  const config = {
    ...given,
    alerts: { ...given.alerts, webhook: given.alerts.webhook ?? env.TIDEMARK_ALERT_WEBHOOK },
  };
  const redactor = new Redactor({ ...env, TIDEMARK_ALERT_WEBHOOK: config.alerts.webhook });
  const logger = createLogger(env, redactor, options.logTo);
  const settings = temporalSettings(env);
  const timing = options.timing ?? DEFAULT_TIMING;

  const [db, dataDb] = [openDatabase(env, 8), openDatabase(env, Math.min(slots, 16))];
  closers.push(() => Promise.all([db.close(), dataDb.close()]));
  await now(db);
  const client = await connectTemporal(settings);
  closers.push(() => client.connection.close());
  const members = await askAllMembers(config, dataDb, redactor);
  const { changes, warnings } = await db.transaction((session) =>
    prepareDatabase(session, config, { by: 'worker', dryRun: false, members }),
  );
  for (const change of changes) logger.info(change);
  for (const warning of warnings) logger.warn(warning);
  const project = await projectId(db);
  const temporal = new Temporal(client, settings, db, project);
  const dependencies: Dependencies = {
    config,
    project,
    db,
    dataDb,
    workflows: temporal,
    logger,
    redactor,
    timing,
  };

  installTemporalRuntime(logger);
  const connection = await NativeConnection.connect(settings.connectionOptions).catch((error: unknown) => {
    throw temporalUnreachable(settings, error);
  });
  closers.push(() => connection.close());
  const worker = await Worker.create({
    connection,
    namespace: settings.namespace,
    taskQueue: workflowIds.taskQueue(project),
    workflowBundle: { codePath: WORKFLOW_BUNDLE },
    activities: createActivities(dependencies, slots),
    maxConcurrentActivityTaskExecutions: slots,
    maxCachedWorkflows: 256,
    // These three decide how soon others notice that this worker has gone.
    maxHeartbeatThrottleInterval: timing.beat,
    stickyQueueScheduleToStartTimeout: timing.stickyTimeout,
    shutdownGraceTime: timing.shutdownGrace,
  });

  const id = randomUUID();
  let fatal: InputError | undefined;
  const shutDown = (): void => void (worker.getState() === 'RUNNING' && worker.shutdown());
  const ownChores: Chore[] = [
    { name: 'reach PostgreSQL', every: 2 * SECOND, work: () => markAlive(db, id, config.pipelines) },
    {
      name: 'go on',
      every: timing.slowUpkeep,
      work: () =>
        schemaVersion(db).catch((error: unknown) => {
          if (!(error instanceof InputError)) return;
          fatal = error;
          shutDown();
        }),
    },
  ];
  await markAlive(db, id, config.pipelines);
  const running = worker.run();
  const ending = new AbortController();
  setMaxListeners(0, ending.signal);
  const chores = [...ownChores, ...upkeepChores(dependencies, temporal)].map((chore) =>
    repeat(chore, dependencies, ending.signal),
  );
  closers.push(async () => {
    ending.abort();
    await Promise.all(chores);
    logger.info('worker stopped');
    await markStopped(db, id);
  });
  logger.info({ project, pipelines: config.pipelines.map(({ name }) => name), slots }, 'worker started');

  const succeeds = (work: Promise<unknown>): Promise<boolean> => work.then(() => true).catch(() => false);
  return {
    done: running.then(() => fatal && Promise.reject(fatal)),
    stop: () => Promise.resolve(shutDown()),
    async health() {
      const [postgres, reachesTemporal] = await Promise.all([
        succeeds(now(db)),
        succeeds(temporal.call(({ workflowService }) => workflowService.getSystemInfo({}))),
      ]);
      return {
        ok: postgres && reachesTemporal && worker.getState() === 'RUNNING',
        postgres,
        temporal: reachesTemporal,
      };
    },
  };
}
