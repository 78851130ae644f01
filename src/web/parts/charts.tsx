// Charts are SVG stretched to their box. Their labels are HTML, which doesn't stretch.
import type { Child, FC, PropsWithChildren } from 'hono/jsx';
import type { BackfillSummary } from '../../core/api/backfills.js';
import type { QuotaStatus } from '../../core/api/quotas.js';
import { dateTime, number } from '../format.js';
import { useSetting } from '../setting.js';

/** With more bars than this, the gaps between them would be thinner than a pixel. */
const SEPARATE_BARS = 200;
/** With more pairs than this, a phone couldn't show one bar behind the other. */
const SEPARATE_PAIRS = 62;
/** Up to this many are labelled one by one, and kept from widening into slabs. */
const FEW_BARS = 6;

interface ChartProps {
  label: string;
  width: number;
  /** Default: 0. */
  min?: number;
  max: number;
  /** Labels for the two ends, or with `each`, for every bar. */
  labels: (string | undefined)[];
  each?: boolean;
}

/** Its children draw in data units, upwards from the origin. */
const Chart: FC<PropsWithChildren<ChartProps>> = ({ label, width, min = 0, max, labels, each, children }) => (
  <figure class="chart">
    <div class="scale" aria-hidden="true">
      <span>{number(max)}</span>
      <span>{number(min)}</span>
    </div>
    <svg viewBox={`0 0 ${width} 1`} preserveAspectRatio="none" role="img" aria-label={label}>
      <g transform={`translate(0 1) scale(1 ${-1 / (max - min)}) translate(0 ${-min})`}>
        <path class="grid" d={[min, min < 0 ? 0 : max / 2, max].map((y) => `M0 ${y}H${width}`).join('')} />
        {children}
      </g>
    </svg>
    <figcaption class={each ? 'each' : undefined}>
      {labels.map((text) => (
        <span>{text}</span>
      ))}
    </figcaption>
  </figure>
);

export const BarChart: FC<{ label: string; bars: { label: string; value: number }[] }> = ({
  label,
  bars,
}) => {
  const max = bars.reduce((most, { value }) => Math.max(most, value), 1);
  const width = 0.75 * Math.min(1, bars.length / FEW_BARS);
  const each = bars.length <= FEW_BARS;
  const labels = (each ? bars : [bars[0], bars.at(-1)]).map((bar) => bar?.label);
  return (
    <Chart
      label={`${label}, at most ${number(max)}`}
      width={bars.length}
      max={max}
      labels={labels}
      each={each}
    >
      {bars.length > SEPARATE_BARS ? (
        <path class="area outlined" d={`M0 0${bars.map(({ value }) => `V${value}h1`).join('')}V0`} />
      ) : (
        bars.map(({ label, value }, index) => (
          <rect class="bars" x={index + (1 - width) / 2} width={width} height={value}>
            <title>{`${label}: ${number(value)}`}</title>
          </rect>
        ))
      )}
    </Chart>
  );
};

export const QuotaChart: FC<{ quota: QuotaStatus }> = ({ quota: { name, limit, reserve, timeline } }) => {
  const width = Math.max(1, timeline.length - 1);
  const line = timeline.map(({ used }, index) => `${index} ${used}`).join('L');
  const max = Math.max(limit, ...timeline.map(({ used }) => used));
  const start = timeline[0] && dateTime(timeline[0].at, useSetting().zone);
  return (
    <Chart label={`Use of ${name} over the last two windows`} width={width} max={max} labels={[start, 'now']}>
      {line && <path class="area" d={`M0 0L${line}V0z`} />}
      {reserve > 0 && <rect class="reserve" y={limit - reserve} width={width} height={reserve} />}
      {reserve > 0 && <path class="reserve-edge" d={`M0 ${limit - reserve}H${width}`} />}
      {line && <path class="line" d={`M${line}`} />}
    </Chart>
  );
};

export const Progress: FC<{ backfill: BackfillSummary }> = ({
  backfill: { total, done, failed, running },
}) => (
  <svg
    class="progress"
    viewBox={`0 0 ${total || 1} 1`}
    preserveAspectRatio="none"
    role="progressbar"
    aria-label="Partitions done"
    aria-valuemax={total}
    aria-valuenow={done}
  >
    <rect class="done" width={done} height="1" />
    <rect class="failed" x={done} width={failed.length} height="1" />
    <rect class="running" x={done + failed.length} width={running} height="1" />
  </svg>
);

interface Pair {
  label: string;
  before: number;
  after: number;
}

/** What was is a pale bar, and what is a narrower one in front of it. With many, they are an area and a line. */
export const BeforeAndAfter: FC<{ label: string; pairs: Pair[] }> = ({ label, pairs }) => {
  const min = pairs.reduce((least, { before, after }) => Math.min(least, before, after), 0);
  const max = pairs.reduce((most, { before, after }) => Math.max(most, before, after), 0);
  const each = pairs.length <= FEW_BARS;
  const labels = (each ? pairs : [pairs[0], pairs.at(-1)]).map((pair) => pair?.label);
  const widest = 0.8 * Math.min(1, pairs.length / FEW_BARS);
  const bar = (side: 'before' | 'after', index: number, width: number): Child => {
    const value = pairs[index]![side];
    return (
      <rect
        class={side}
        x={index + (1 - width) / 2}
        y={Math.min(value, 0)}
        width={width}
        height={Math.abs(value)}
      />
    );
  };
  const steps = (side: 'before' | 'after'): string => pairs.map((pair) => `V${pair[side]}h1`).join('');
  return (
    <>
      <Chart
        label={label}
        width={pairs.length}
        min={min}
        max={max > min ? max : 1}
        labels={labels}
        each={each}
      >
        {pairs.length > SEPARATE_PAIRS ? (
          <>
            <path class="before" d={`M0 0${steps('before')}V0`} />
            <path class="line" d={`M0 ${pairs[0]!.after}${steps('after')}`} />
          </>
        ) : (
          pairs.map(({ label, before, after }, index) => (
            <g>
              <title>{`${label}: ${number(before)} before, ${number(after)} after`}</title>
              {bar('before', index, widest)}
              {bar('after', index, widest / 2)}
            </g>
          ))
        )}
      </Chart>
      <ul class="legend">
        <li>
          <i class="mark before" /> Before
        </li>
        <li>
          <i class="mark after" /> After
        </li>
      </ul>
    </>
  );
};
