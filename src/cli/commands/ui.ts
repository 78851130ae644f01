import type { Command } from 'commander';
import { addCommand, port } from '../command.js';
import type { Session } from '../session.js';
import { cyan, text } from '../text.js';

export function addUi(program: Command, session: Session): void {
  addCommand(program, 'ui', {
    summary: 'Serve the status page',
    details: 'It listens on loopback. Any other address needs a token, in TIDEMARK_UI_TOKEN.',
    examples: {
      'Serve it on this machine': 'ui',
      'Serve it to the team, with TIDEMARK_UI_TOKEN set': 'ui --host 0.0.0.0 --port 8080',
    },
  })
    .option('--port <n>', 'the port; 0 picks a free one', port)
    .option('--host <address>', 'the address to listen on (default: 127.0.0.1)')
    .action(async (address: { port?: number; host?: string }) => {
      const tidemark = await session.connect();
      const { startStatusPage } = await import('../../web/server.js');
      const page = await startStatusPage({ tidemark, ...address, token: process.env.TIDEMARK_UI_TOKEN });
      const interrupted = session.interrupted();
      await session.report({ url: page.url }, () => [text`The status page is at ${cyan(page.url)}`]);
      await interrupted;
      await page.close();
    });
}
