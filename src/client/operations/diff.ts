import type { Diff, PartitionDiff } from '../../core/api/rewrites.js';
import { findBackfill } from '../../store/backfills.js';
import type { ShelvedPartition } from '../../store/shelved-entries.js';
import { noSuchBackfill } from '../../store/steering.js';
import { compareShelf } from '../../targets/postgres/compare.js';
import type { Project } from '../project.js';
import { isHeld, named, nothingKept, readShelvedStages, whyOverwritten, writtenTo } from './shelved.js';

const COUNTS = ['before', 'after', 'added', 'removed', 'changed'] as const;

export async function diff(project: Project, id: string): Promise<Diff> {
  const db = await project.deployedDb();
  return db.transaction(
    async (session) => {
      const backfill = await findBackfill(session, id);
      if (!backfill) throw noSuchBackfill(id);
      const stages = await readShelvedStages(project, session, backfill);
      if (stages.length === 0 && !isHeld(backfill)) throw nothingKept(backfill, 'compare');
      // Past this the server spills to disk, which is hardly slower. Each step of a plan may take it twice over.
      await session.script(`set local work_mem = '16MB'`);

      const report: Diff = {
        id,
        pipeline: backfill.pipeline,
        held: isHeld(backfill),
        partitions: [],
        sums: [],
        samples: [],
      };
      for (const { pipeline, shelves, partitions } of stages) {
        const standing = partitions.filter(({ isUndone }) => !isUndone);
        const diffs = new Map<ShelvedPartition, PartitionDiff>();
        for (const partition of standing) {
          const one: PartitionDiff = {
            ...named(backfill, pipeline.name, partition),
            before: 0,
            after: 0,
            added: 0,
            removed: 0,
            changed: 0,
            sums: [],
          };
          if (partition.isOverwritten) one.note = whyOverwritten(partition);
          diffs.set(partition, one);
          report.partitions.push(one);
        }

        for (const shelf of shelves) {
          const written = writtenTo(shelf, standing);
          if (written.length === 0) continue;
          const { places, sums, samples } = await compareShelf(
            session.plainQuery,
            shelf,
            pipeline.calendar,
            written,
          );
          for (const partition of written) {
            const [total, found] = [diffs.get(partition)!, places.get(partition)!];
            for (const count of COUNTS) total[count] += found[count];
            total.sums.push(...found.sums);
          }
          report.sums.push(...sums);
          for (const { before, after } of samples?.rows ?? []) {
            report.samples.push({
              ...named(backfill, pipeline.name, samples!.place),
              target: shelf.target,
              before,
              after,
            });
          }
        }
      }
      return report;
    },
    { readOnly: true, repeatableRead: true },
  );
}
