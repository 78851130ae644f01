import { count, seconds, type Figure } from '../figure.js';
import type { Settings } from '../settings.js';
import { withStack, type Stack } from '../stack.js';
import { loadMonth, MONTH, ROWS, saveParquet, warmWorker } from '../trips.js';

/** Each step starts from a table with room for it, whether or not autovacuum has come. */
async function tidy({ psql }: Stack): Promise<void> {
  await psql('vacuum (truncate false) trips', 'checkpoint');
}

/** The commands are timed whole, with their start. */
export function rewriteFigures({ size }: Settings): Promise<Figure[]> {
  const rows = size(ROWS);
  return withStack(async (stack) => {
    const load = async (...flags: string[]): Promise<number> => {
      await tidy(stack);
      return loadMonth(stack, 'trips', MONTH, rows, ...flags);
    };
    const command = async (...words: string[]): Promise<number> => {
      await tidy(stack);
      return seconds(() => stack.cli(...words));
    };
    await saveParquet(stack, MONTH, rows);
    await warmWorker(stack);
    await load();
    const plain = await load();
    const keeping = await load('--keep', '1d', '--id', 'kept');
    const undoing = await command('undo', 'kept');
    const holding = await load('--hold', '--id', 'held');
    // The worst case for a diff is that no row is the same.
    await stack.query(`update trips set extra = extra + 1 where month = '${MONTH}-01'`);
    const comparing = await command('diff', 'held');
    const publishing = await command('publish', 'held');

    const baseline = { name: 'A reload', value: plain };
    return [
      {
        work: `A reload of ${count(rows)} rows with \`keep\``,
        unit: 's',
        ours: keeping,
        baseline,
        atMost: 1.5,
      },
      { work: 'Its `undo`', unit: 's', ours: undoing, baseline, atMost: 1.5 },
      { work: 'The same with `--hold`', unit: 's', ours: holding, baseline },
      { work: 'Its `diff`, with every row changed', unit: 's', ours: comparing, baseline, atMost: 1.5 },
      { work: 'Its `publish`', unit: 's', ours: publishing, baseline, atMost: 1.5 },
    ];
  });
}
