// Preloaded into the worker. It answers each message with the event loop's longest stall since the last, in ms.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) {
  const delays = monitorEventLoopDelay({ resolution: 50 });
  delays.enable();
  process.on('message', () => {
    process.send!(delays.max / 1e6);
    delays.reset();
  });
  process.channel?.unref();
}
