import { createInterface } from 'node:readline';

/** In partitions. */
export const MOST_WITHOUT_A_YES = 10;

export function canAsk(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY && !process.stdin.readableEnded;
}

/** Anything but a yes is a no, and so are Ctrl-C and Ctrl-D. */
export function confirm(question: string): Promise<boolean> {
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise((resolve) => {
    const abandon = (): void => {
      process.stderr.write('\n');
      resolve(false);
    };
    prompt.once('close', abandon).question(`${question} [y/N] `, (answer) => {
      prompt.off('close', abandon).close();
      resolve(/^y(?:es)?$/i.test(answer.trim()));
    });
  });
}
