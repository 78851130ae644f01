import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';

/** Passes connections through to PostgreSQL, and cuts one on request. It stops when the test ends. */
export async function startProxy(url: string) {
  const { hostname, port } = new URL(url);
  const cuts = new Set<{ call: string; answer: string; resolve: () => void }>();

  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ port: Number(port), host: hostname, noDelay: true });
    for (const socket of [client, server])
      socket.on('error', () => {}).on('close', () => [client, server].map((end) => end.destroy()));
    // A prepared statement's text goes over each connection only once.
    const calls = new Set<string>();
    client.on('data', (data) => {
      for (const [, name] of data.toString('latin1').matchAll(/tidemark\.(\w+)\(/g)) calls.add(name);
      server.write(data);
    });
    server.on('data', (data) => {
      const cut = [...cuts].find(({ call, answer }) => calls.has(call) && data.includes(answer));
      if (!cut) return void client.write(data);
      cuts.delete(cut);
      client.destroy();
      cut.resolve();
    });
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());

  return {
    url: Object.assign(new URL(url), { host: `127.0.0.1:${(proxy.address() as AddressInfo).port}` }).href,
    /** Drops the next answer that holds this text, with its connection, if that has called this SQL function. */
    cut: (call: string, answer: string) =>
      new Promise<void>((resolve) => cuts.add({ call, answer, resolve })),
  };
}
