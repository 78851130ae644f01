import { DateTime } from 'luxon';
import { table } from 'tidemark';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { openWriter, type Writer } from '../support/writer.js';

let db: Writer;
beforeAll(async () => {
  db = await openWriter();
  await db.query(`create type mood as enum ('calm')`);
});
afterAll(() => db.close());
beforeEach(() => db.query('drop table if exists t'));

const tableOf = (type: string) => table('t', { partitionColumn: 'day', columns: { v: type } });
const inTokyo = DateTime.fromISO('2025-01-02T00:00', { zone: 'Asia/Tokyo' });

test.each<[string, unknown, string | null]>([
  ['text', '', ''],
  ['text?', undefined, null],
  ['text', 'a,"b"\r\n\\.\n\\N 😀', 'a,"b"\r\n\\.\n\\N 😀'],
  ['varchar(2)', '😀😀', '😀😀'],
  ['smallint', -32768, '-32768'],
  ['bigint', 2n ** 63n - 1n, '9223372036854775807'],
  ['bigint', '9007199254740993', '9007199254740993'],
  ['numeric(10,2)', 0.1 + 0.2, '0.30'],
  ['numeric(4,2)', '-099.990', '-99.99'],
  ['numeric', 1e-7, '0.0000001'],
  ['double precision', 1 / 3, '0.3333333333333333'],
  ['boolean', false, 'false'],
  ['date', inTokyo, '2025-01-02'],
  ['date', new Date('2024-02-29'), '2024-02-29'],
  ['timestamp', inTokyo, '2025-01-02 00:00:00'],
  ['timestamp', new Date(1), '1970-01-01 00:00:00.001'],
  ['timestamp with time zone', inTokyo, '2025-01-01 15:00:00+00'],
  ['jsonb', { at: new Date(0), list: [null] }, '{"at": "1970-01-01T00:00:00.000Z", "list": [null]}'],
  ['jsonb', 'text', '"text"'],
  ['bytea', Uint8Array.of(0, 255), '\\x00ff'],
  ['text[]', ['a"\\', null, 'NULL'], '{"a\\"\\\\",NULL,"NULL"}'],
  ['public.mood', 'calm', 'calm'],
])('a %s takes %o', async (type, v, stored) => {
  await db.write(tableOf(type), [{ v }]);
  expect(await db.query('select v::text from t')).toEqual([{ v: stored }]);
});

test.each<[string, unknown]>([
  ['text', undefined],
  ['text', 'a\0'],
  ['text', 'a\ud83d'],
  ['text', {}],
  ['varchar(2)', 'ab '],
  ['integer', 1.5],
  ['integer', 2 ** 31],
  ['integer', ''],
  ['bigint', 2 ** 53],
  ['bigint', 2n ** 63n],
  ['numeric', NaN],
  ['numeric', 'NaN'],
  ['numeric(10,2)', 1.005],
  ['numeric(10,2)', 1e-9],
  ['numeric(4,2)', 100],
  ['numeric(4)', '0.5'],
  ['double precision', Infinity],
  ['real', 16_777_217],
  ['boolean', 'no'],
  ['date', '01/02/2025'],
  ['date', '2025-02-29'],
  ['date', inTokyo.toJSDate()],
  ['timestamp', '2025-01-02T07:00:00+02:00'],
  ['timestamp(0)', new Date(1)],
  ['timestamptz', '2025-01-02 07:00'],
  ['timestamptz', 'now'],
  ['timestamptz', new Date(NaN)],
  ['timestamptz', DateTime.invalid('unknown')],
  ['jsonb', { n: NaN }],
  ['jsonb', [new Map()]],
  ['jsonb', { 'a\0': 1 }],
  ['integer[]', [1.5]],
  ['uuid', 'abc'],
  ['inet', 'here'],
  ['public.mood', 'cross'],
])('a %s refuses %o, naming the row and column', async (type, v) => {
  expect(await db.refusal(tableOf(type), [{ v }])).toMatch(/^t: row 1, column 'v'/);
});

test.each([
  ['numeric', 'numeric(10,2)', 1.005],
  ['double precision', 'integer', 1.5],
  ['bigint', 'double precision', 2n ** 53n + 1n],
  ['timestamp', 'date', '2025-01-02 07:00'],
  ['text', 'varchar(2)', 'abc'],
])('a column declared %s that is really %s refuses %o', async (declared, actual, v) => {
  await db.query(`create table t (day date, v ${actual})`);
  expect(await db.refusal(tableOf(declared), [{ v }])).toMatch(/^t: row 1, column 'v'/);
});

test.each([
  [[{ v: 'a' }, { v: 'b', vv: 1 }], /row 2: The table has no column 'vv'. Did you mean 'v'/],
  [[['a']], /row 1: Expected an object/],
  [{ v: 'a' }, /Expected an array, an async iterable/],
  [undefined, /Expected an array.*got undefined/],
])('rows of %j are refused', async (rows, message) => {
  expect(await db.refusal(tableOf('text?'), rows)).toMatch(message);
});
