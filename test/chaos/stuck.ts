import type { Rig } from './rig.js';

/** The last events of every workflow that is still running, and the workers' last complaints. */
export async function describeStuck({ project: { temporal, logs } }: Rig) {
  const lines: string[] = [];
  for await (const { workflowId } of temporal.workflow.list({ query: `ExecutionStatus = 'Running'` })) {
    const handle = temporal.workflow.getHandle(workflowId);
    const { pendingActivities, pendingWorkflowTask, pendingChildren } = (await handle.describe()).raw;
    lines.push(
      `${workflowId}: ${JSON.stringify({ pendingActivities, pendingWorkflowTask, pendingChildren })}`,
    );
    for (const event of (await handle.fetchHistory()).events!.slice(-6))
      lines.push(`  ${JSON.stringify(event).slice(0, 600)}`);
  }
  const complaints = logs.filter(({ level }) => level !== 'info').slice(-10);
  return [...lines, ...complaints.map((line) => JSON.stringify(line).slice(0, 600))].join('\n');
}
