import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** Short files that wait long for processes to die. Vitest goes by size at first, and would leave them to run alone at the end. */
const SLOW = /\/(workers|culprits|restarts|dev|ui)\.test\.ts$/;

export class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const sorted = await super.sort(files);
    // Each project's files stay together, or their processes could not be used again.
    const rank = ({ project, moduleId }: TestSpecification) =>
      2 * sorted.findIndex((file) => file.project === project) + (SLOW.test(moduleId) ? 0 : 1);
    return sorted.toSorted((one, other) => rank(one) - rank(other));
  }
}
