import type { QuotaStatus } from '../../core/api/reports.js';
import { bold, text, yellow, type Text } from '../text.js';
import { bar, count, fields, paragraphs } from './layout.js';
import { moment } from './time.js';

export function quotas(list: QuotaStatus[]): Text[] {
  return list.length === 0 ? ['The config has no quotas.'] : paragraphs(...list.map(quota));
}

function quota(status: QuotaStatus): Text[] {
  const { limit, reserve, resets, used, usedByLive, freesAt, heldUntil } = status;
  const window = resets ? `reset by the clock in ${resets}` : 'rolling';
  const live = usedByLive > 0 ? `, ${count(usedByLive)} of them by live runs` : '';
  const forBackfills = reserve > 0 ? `, ${count(status.leftForBackfills)} of them for backfills` : '';
  return [
    text`${bold(status.name)}: ${count(limit)} per ${status.per}, ${window}`,
    ...fields({
      Used: text`${bar(used, limit, 24)}  ${count(used)}${live}`,
      Left: `${count(status.left)}${forBackfills}`,
      Reserve: reserve > 0 && `${count(reserve)} for live runs`,
      'Frees up': freesAt && `from ${moment(freesAt)}`,
      Held: heldUntil && yellow(`until ${moment(heldUntil)}, because the source asked for a pause`),
    }),
  ];
}
