import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

type Row = Record<string, unknown>;
type Field = { name: string; type: string; mode?: string };
type Partitioning = { type: string; field: string; expirationMs?: string };
type Table = { schema: { fields: Field[] }; timePartitioning?: Partitioning; rows: Row[] };
type Job = { resource: Record<string, unknown>; finish(): void };

const LOCATION = 'EU';
const MOST_PARTITIONS = 10_000;
/** What a JSON column holds when a row gives it `null`. A row that leaves it out holds SQL's null. */
export const JSON_NULL = Symbol('JSON null');
const DIGITS = { HOUR: 10, DAY: 8, MONTH: 6 };

class Refusal extends Error {
  constructor(
    readonly code: number,
    readonly reason: string,
    message = reason,
  ) {
    super(message);
  }
}

/** Options that keep Google's client on one loopback address: with these it looks for no credentials. */
export function clientFor(apiEndpoint: string) {
  const authClient = { getRequestHeaders: async () => new Headers({ authorization: 'Bearer test' }) };
  return { apiEndpoint, projectId: 'acme', authClient, autoRetry: false };
}

/** The tables and jobs methods of BigQuery's REST API, for the dataset `acme.data`, which is in the EU. */
export async function startBigQuery() {
  const tables = new Map<string, Table>();
  const jobs = new Map<string, Job>();
  /** New tables inherit it, as in the free sandbox. */
  const dataset: { defaultPartitionExpirationMs?: string } = {};
  /** Each entry spoils one submission. */
  const faults: ({ refuse: string } | { fail: string } | 'lose the answer' | 'keep running')[] = [];

  const partitionOf = ({ timePartitioning }: Table, row: Row) =>
    String(row[timePartitioning!.field]).replace(/\D/g, '').slice(0, DIGITS[timePartitioning!.type]);

  function hasExpired({ timePartitioning }: Table, row: Row) {
    const { field, expirationMs = Infinity } = timePartitioning!;
    return Date.parse(String(row[field])) + Number(expirationMs) <= Date.now();
  }

  function found(id: string) {
    const [name, partition] = id.split('$');
    const table = tables.get(name!);
    if (!table) throw new Refusal(404, 'notFound', `Not found: Table acme:data.${name}`);
    return {
      table,
      partition,
      others: () => table.rows.filter((row) => partitionOf(table, row) !== partition),
    };
  }

  function load({ destinationTable, writeDisposition, sourceFormat }, data: string) {
    const { table, partition, others } = found(destinationTable.tableId);
    if (sourceFormat !== 'NEWLINE_DELIMITED_JSON') throw new Refusal(400, 'invalid');
    const rows: Row[] = data
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const { fields } = table.schema;
    for (const row of rows) {
      const isUnknown = Object.keys(row).some((key) => !fields.some(({ name }) => name === key));
      const isIncomplete = fields.some(({ name, mode }) => mode === 'REQUIRED' && row[name] == null);
      const isAstray = partition !== undefined && partitionOf(table, row) !== partition;
      if (isUnknown || isIncomplete || isAstray)
        throw new Refusal(400, 'invalid', 'Error while reading data');
      for (const { name, type } of fields) {
        if (type === 'JSON' && row[name] === null) row[name] = JSON_NULL;
        row[name] ??= null;
      }
    }
    let kept = table.rows;
    if (writeDisposition === 'WRITE_TRUNCATE') kept = partition ? others() : [];
    const all = [...kept, ...rows].filter((row) => !hasExpired(table, row));
    const { size } = new Set(all.map((row) => partitionOf(table, row)));
    if (size > MOST_PARTITIONS) {
      const message = `The table will have ${size} partitions when the job finishes, exceeding limit ${MOST_PARTITIONS}`;
      throw new Refusal(400, 'resourcesExceeded', message);
    }
    table.rows = all;
    return rows.length;
  }

  function submit(request: IncomingMessage, body: string) {
    const boundary = /boundary=(.*)/.exec(request.headers['content-type']!)![1];
    const [metadata, data] = body
      .split(`--${boundary}`)
      .slice(1, 3)
      .map((part) => part.slice(part.indexOf('\r\n\r\n')));
    const { jobReference, configuration } = JSON.parse(metadata!);
    if (!/^[\w-]{1,1024}$/.test(jobReference.jobId)) throw new Refusal(400, 'invalid');
    if (jobs.has(jobReference.jobId)) throw new Refusal(409, 'duplicate');
    const fault = faults.shift();
    if (typeof fault === 'object' && 'refuse' in fault) throw new Refusal(403, fault.refuse);
    const resource: Job['resource'] = { jobReference, configuration, status: { state: 'RUNNING' } };
    const finish = () => {
      try {
        if (typeof fault === 'object') throw new Refusal(400, fault.fail);
        resource.statistics = { load: { outputRows: String(load(configuration.load, data!)) } };
        resource.status = { state: 'DONE' };
      } catch (error) {
        const { reason, message } = error as Refusal;
        resource.status = { state: 'DONE', errorResult: { reason, message }, errors: [{ reason, message }] };
      }
    };
    jobs.set(jobReference.jobId, { resource, finish });
    const answer = structuredClone(resource);
    if (fault !== 'keep running') finish();
    if (fault === 'lose the answer') request.socket.destroy();
    return answer;
  }

  function route(request: IncomingMessage, body: string) {
    if (request.headers.authorization !== 'Bearer test') throw new Refusal(401, 'required');
    const { pathname, searchParams } = new URL(request.url!, 'http://localhost');
    if (pathname === '/upload/bigquery/v2/projects/acme/jobs') return submit(request, body);
    const jobId = /^\/bigquery\/v2\/projects\/acme\/jobs\/(.+)/.exec(pathname)?.[1];
    if (jobId && jobs.has(jobId) && searchParams.get('location') === LOCATION)
      return jobs.get(jobId)!.resource;
    const [isTables, id = ''] =
      /^\/bigquery\/v2\/projects\/acme\/datasets\/data\/tables\/?(.*)/.exec(pathname) ?? [];
    if (!isTables) throw new Refusal(404, 'notFound');
    if (request.method === 'POST') {
      const resource = JSON.parse(body);
      resource.timePartitioning.expirationMs ??= dataset.defaultPartitionExpirationMs;
      tables.set(resource.tableReference.tableId, { ...resource, rows: [] });
      return resource;
    }
    const { table, others } = found(decodeURIComponent(id));
    if (request.method === 'PATCH') Object.assign(table, JSON.parse(body));
    if (request.method === 'DELETE') table.rows = others();
    return { ...table, rows: undefined, location: LOCATION };
  }

  const server = createServer(async (request, response) => {
    response.setHeader('content-type', 'application/json');
    try {
      response.end(JSON.stringify(route(request, await text(request))));
    } catch (error) {
      const { code, reason, message } =
        error instanceof Refusal ? error : new Refusal(500, 'internalError', `${error}`);
      response
        .writeHead(code)
        .end(JSON.stringify({ error: { code, message, errors: [{ reason, message }] } }));
    }
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, dataset, tables, jobs, faults, close: () => void server.close().closeAllConnections() };
}
