import { daily, PermanentError, pipeline } from 'tidemark';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { openSite } from '../support/page.js';
import { daysAgo, openProject } from '../support/project.js';

const ODD = ' <b>a/b, "c" & 東京 100% ';
const accounts = ['acme', 'globex', 'initech', ODD];
const loads = [];

const ads = pipeline('ads', {
  partitions: daily({ since: daysAgo(10) }),
  each: { account: accounts },
  batch: 4,
}).run('pull', ({ span, member }) => {
  loads.push([member, span.first.key, span.last.key]);
  if (member === ODD && span.last.key === daysAgo(1)) throw new PermanentError('locked out');
});

let project, site, backfill;

beforeAll(async () => {
  project = await openProject([ads]);
  site = await openSite(project.tidemark);
  backfill = await project.load(ads, daysAgo(1));
});

afterAll(async () => {
  await site?.close();
  await project?.close();
});

test('the calendar has one cell for a day, which shows the share that is done', async () => {
  const { html } = await site.get('/pipelines/ads');
  expect(html.match(/id="cell-/g)).toHaveLength(10);
  expect(html).toMatch(
    new RegExp(`class="mark failed share-3"[^>]* title="${daysAgo(1)}: 3 of 4 done; failed: `),
  );
});

test('a day opens to its members, and a member to its runs, with its name as it is', async () => {
  const day = await site.get(`/pipelines/ads?key=${daysAgo(1)}`);
  expect(day.text).toContain(`Members 3 of 4 done; failed: ${JSON.stringify(ODD)}`);
  expect(day.html).not.toContain('<b>a/b');

  const [, href] = /class="chip member" href="([^"]+)"/.exec(day.html);
  const member = await site.get(href.replaceAll('&amp;', '&'));
  expect(member.text).toContain('locked out');
  expect(member.text).toContain('0 of 10 done');
  const plan = await site.get(member.link('Load…'));
  expect(plan.text).toContain('Start 1 partition ');
  expect(plan.text).toContain(`Members ${JSON.stringify(ODD)}`);
});

test('a count of gaps leads to a plan of those members alone', async () => {
  const { link } = await site.get('/');
  expect((await site.get(link('1 failed'))).text).toContain('Start 1 partition ');
});

test('the form narrows to members, and lowers the batch', async () => {
  const fields = { mode: 'range', from: daysAgo(9), to: daysAgo(5), only: ODD, batch: '3' };
  const { text, form, confirm } = await site.preview('ads', fields);
  expect(text).toContain('Spans 2 runs of up to 3 days');
  loads.length = 0;
  await confirm();
  await project.tidemark.backfill(form.id).result();
  expect(loads).toEqual([
    [ODD, daysAgo(9), daysAgo(7)],
    [ODD, daysAgo(6), daysAgo(5)],
  ]);

  expect((await site.get('/pipelines/ads/start?mode=keys&only=acme&only=globex')).text).toContain(
    'Start 2 partitions',
  );
  expect((await site.preview('ads', { ...fields, only: 'acm' })).errors).toEqual({
    only: expect.stringContaining("Did you mean 'acme'?"),
  });
  expect(Object.keys((await site.preview('ads', { ...fields, batch: '5' })).errors)).toEqual(['batch']);
});

test("a backfill's page sums up its members", async () => {
  const { text } = await site.get(`/backfills/${backfill.id}`);
  expect(text).toContain(`3 done ${daysAgo(1)} For acme, globex, initech`);
  expect(text).toContain(`1 failed ${daysAgo(1)} For ${JSON.stringify(ODD)}`);
});

test("metrics keep a member's name as one label", async () => {
  const problem = {
    pipeline: 'ads',
    key: daysAgo(1),
    member: 'a"b\\c\nd',
    kind: 'failed',
    message: 'locked out',
  };
  const other = await openSite({ ...project.tidemark, check: async () => ({ problems: [problem] }) });
  const { html } = await other.get('/metrics').finally(other.close);
  expect(html).toContain('tidemark_members{pipeline="ads"} 4\n');
  expect(html).toContain('tidemark_member_problems{pipeline="ads",member="a\\"b\\\\c\\nd"} 1\n');
});
