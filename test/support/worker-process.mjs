import { startWorker } from 'tidemark';

const worker = await startWorker({ logTo: process.stdout });
process.once('SIGTERM', () => worker.stop());
await worker.done;
