import { startWorker } from 'tidemark';

const worker = await startWorker({ logTo: process.stdout, timing: JSON.parse(process.argv[2]) }).catch(
  (error) => {
    console.error(`A worker did not start: ${error.message}`);
    process.exit(1);
  },
);
process.once('SIGTERM', () => worker.stop());
await worker.done;
// As the CLI does: a step that was handed over may have left a socket open.
process.exit();
