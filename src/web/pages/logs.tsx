import type { FC } from 'hono/jsx';
import type { LogLine, LogOptions } from '../../core/api/logs.js';
import { memberName } from '../../core/plan/roll-up.js';
import { plural } from '../../core/text.js';
import { keyRange, number, paths } from '../format.js';
import { Empty, Params } from '../parts/basics.js';
import { Card, Heading, Layout } from '../parts/layout.js';
import { Time } from '../parts/time.js';

interface Props {
  pipeline: string;
  filter: LogOptions & { limit: number };
  /** Oldest first. */
  lines: LogLine[];
}

/** The newest line comes first, so that what arrives is in view without scrolling. */
export const LogsPage: FC<Props> = ({ pipeline, filter: { key, member, backfill, limit }, lines }) => {
  const scope = [key, member && memberName(member), backfill].filter(Boolean).join(', ');
  const trail: [string, string][] = [
    ['Overview', '/'],
    [pipeline, key ? paths.partition(pipeline, key, member) : paths.pipeline(pipeline)],
  ];
  const order = lines.length < limit ? 'Newest first.' : `The newest ${number(limit)} lines, newest first.`;
  return (
    <Layout title={`Logs of ${pipeline}`} section="overview" refresh={2}>
      <Heading title="Logs" trail={trail} note={scope ? `Of ${scope}. ${order}` : order}>
        {scope && (
          <a class="button" href={paths.logs(pipeline)}>
            All of {pipeline}
          </a>
        )}
      </Heading>
      <Card id="logs">
        {lines.length === 0 ? (
          <Empty title="Nothing is logged">
            What steps write to <code>log</code> shows here, and so does each failure.
          </Empty>
        ) : (
          <ol class="rows log">
            {lines.toReversed().map((line) => (
              <Line pipeline={pipeline} line={line} />
            ))}
          </ol>
        )}
      </Card>
    </Layout>
  );
};

const Line: FC<{ pipeline: string; line: LogLine }> = ({ pipeline, line }) => {
  const { stack, ...others } = line.fields;
  const hasStack = typeof stack === 'string';
  return (
    <li id={`line-${line.run}-${line.number}`} class={line.level}>
      <div class="soft">
        <Time at={line.at} seconds />
        <p>
          <a href={paths.partition(pipeline, line.key, line.member)}>
            {keyRange({ first: line.key, last: line.last ?? line.key })}
          </a>{' '}
          {line.member && <bdi>{memberName(line.member)}</bdi>} <code>{line.step}</code>
        </p>
      </div>
      <b class="level">{line.level}</b>
      <div>
        <p class="message">{line.message}</p>
        <Params params={hasStack ? others : line.fields} />
        {hasStack && <pre>{stack}</pre>}
        {line.droppedBefore > 0 && <p class="soft">{plural(line.droppedBefore, 'earlier line')} not kept</p>}
      </div>
    </li>
  );
};
