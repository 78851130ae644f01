import { daily, hourly, PermanentError, pipeline } from 'tidemark';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { openSite } from '../support/page.js';
import { daysAgo, openProject } from '../support/project.js';

const zone = 'Asia/Tokyo';
const partitions = daily({ since: daysAgo(5), zone });
const idle = (name, options = {}) => pipeline(name, { partitions, ...options }).run('send', () => {});
const feeds = Array.from({ length: 28 }, (_, index) => idle(`feed_${String(index).padStart(2, '0')}`));
const failing = pipeline('failing', { partitions }).run('send', () => {
  throw new PermanentError('refused');
});
const ancient = idle('ancient', { partitions: hourly({ since: '1025-01-01T00' }) });
const nightly = idle('nightly', { partitions: daily({ since: daysAgo(5) }), schedule: '0 0 29 2 *' });

let project, site, loaded;

beforeAll(async () => {
  project = await openProject([...feeds, ancient, nightly, idle('restated'), failing]);
  site = await openSite(project.tidemark);
  [loaded] = await Promise.all([project.load('restated'), project.load(failing)]);
  await project.tidemark.invalidate('restated', { keys: [loaded.last] });
});

afterAll(async () => {
  await site?.close();
  await project?.close();
});

const namesOn = ({ html }) => [...html.matchAll(/id="pipeline-(\w+)"/g)].map(([, name]) => name);

test('puts trouble first, and pages through the rest', async () => {
  const first = await site.get('/');
  expect(namesOn(first).slice(0, 3)).toEqual(['failing', 'restated', 'feed_00']);
  expect(first.text).toContain('32 pipelines, 2 to look at');
  expect(first.text).toContain(`restated ${loaded.last} is stale`);
  expect(first.text).toContain(`failing ${loaded.last} failed`);

  const second = await site.get(`/${first.link('Next →')}`);
  expect(second.text).toContain('26 to 32 of 32');
  expect(new Set([...namesOn(first), ...namesOn(second)]).size).toBe(32);
  expect(namesOn(await site.get('/?page=99'))).toEqual(namesOn(second));
});

test('searches by name, and keeps the search from page to page', async () => {
  expect(namesOn(await site.get('/?q=FEED+27'))).toEqual(['feed_27']);
  expect((await site.get('/?q=feed')).link('Next →')).toBe('?q=feed&page=2');
  expect((await site.get('/?q=.*')).text).toContain('Nothing matches');
});

test('shows a pipeline whose `since` is absurd, and the others beside it', async () => {
  expect((await site.get('/pipelines/ancient')).text).toMatch(
    /Partitions before \S+ are neither shown nor counted/,
  );
  expect((await site.get('/metrics')).html).toContain(
    'tidemark_partitions{pipeline="restated",state="stale"} 1',
  );
});

test('gives every time in the zone that most pipelines are in, written out', async () => {
  for (const path of [
    '/',
    '/backfills',
    `/backfills/${loaded.id}`,
    '/pipelines/nightly',
    '/pipelines/nightly/start?mode=missing',
  ]) {
    const { text } = await site.get(path);
    expect(text).toContain(`Times in ${zone}`);
    expect(new Set(text.match(/(?<=\d\d:\d\d )\S+\w/g))).toEqual(new Set(['GMT+9']));
  }
});
