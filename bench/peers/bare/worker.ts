import { fileURLToPath } from 'node:url';
import { NativeConnection, Worker } from '@temporalio/worker';

const worker = await Worker.create({
  connection: await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS }),
  taskQueue: 'bare',
  workflowsPath: fileURLToPath(new URL('workflows.js', import.meta.url)),
  activities: { empty: () => Promise.resolve() },
});
process.send!('ready');
process.channel?.unref();
await worker.run();
