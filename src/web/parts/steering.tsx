import type { FC } from 'hono/jsx';
import type { BackfillDetails } from '../../core/api/reports.js';
import { plural } from '../../core/text.js';
import { Action } from './basics.js';
import { hasEnded } from './records.js';

export const Steering: FC<{ backfill: BackfillDetails }> = ({ backfill }) => {
  const { state, cancelling, failed, cancelled } = backfill;
  const isSteerable = !hasEnded(backfill) && !cancelling;
  const unfinished = failed.length + cancelled;
  return (
    <>
      {isSteerable && state !== 'paused' && (
        <Action action="pause" label="Pause" confirm="Pause this backfill">
          Running partitions finish. Waiting ones stop at once, and no more start until it is resumed.
        </Action>
      )}
      {isSteerable && state === 'paused' && (
        <Action action="resume" label="Resume" confirm="Resume this backfill" primary>
          It goes on from where it stopped.
        </Action>
      )}
      {unfinished > 0 && !cancelling && (
        <Action
          action="retry"
          label="Retry"
          confirm={`Retry ${plural(unfinished, 'partition')}${state === 'paused' ? ' and resume' : ''}`}
          primary={!isSteerable}
        >
          Its failed and cancelled partitions are queued again. Those that are done stay as they are.
          {state === 'paused' && ' This also resumes the backfill, so the rest of it runs too.'}
        </Action>
      )}
      {isSteerable && (
        <Action action="cancel" label="Cancel" confirm="Cancel this backfill">
          Running partitions finish and no more start. What is loaded stays.
        </Action>
      )}
    </>
  );
};
