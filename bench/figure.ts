/** One measurement of Tidemark, beside what it is judged against. */
export interface Figure {
  work: string;
  unit: string;
  ours: number;
  /** What `ours` is divided by. Without it, the bound is on `ours` itself. */
  baseline?: { name: string; value: number };
  atLeast?: number;
  atMost?: number;
}

export interface Verdict extends Figure {
  ratio: number | null;
  met: boolean | null;
}

export function judge(figure: Figure): Verdict {
  const { ours, baseline, atLeast = -Infinity, atMost = Infinity } = figure;
  const ratio = baseline ? ours / baseline.value : null;
  const isBounded = Number.isFinite(atLeast) || Number.isFinite(atMost);
  return {
    ...figure,
    ratio,
    met: isBounded ? atLeast <= (ratio ?? ours) && (ratio ?? ours) <= atMost : null,
  };
}

const short = (value: number): string => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });

export function asMarkdown(verdicts: Verdict[]): string {
  const rows = verdicts.map(({ work, unit, ours, baseline, ratio, atLeast, atMost, met }) => {
    const bound = atLeast === undefined ? atMost && `≤ ${short(atMost)}` : `≥ ${short(atLeast)}`;
    return [
      work,
      `${short(ours)} ${unit}`,
      baseline ? `${baseline.name}: ${short(baseline.value)} ${unit}` : '',
      ratio === null ? '' : `${short(ratio)}×`,
      bound ? `${bound}${baseline ? '×' : ` ${unit}`}` : '',
      met === null ? '' : met ? 'met' : 'missed',
    ];
  });
  const head = ['Work', 'Tidemark', 'Baseline', 'Ratio', 'Target', 'Result'];
  const widths = head.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column]!.length)),
  );
  const line = (cells: string[]): string =>
    `| ${cells.map((cell, column) => cell.padEnd(widths[column]!)).join(' | ')} |`;
  return [head, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n');
}

export async function seconds(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)]!;
}
