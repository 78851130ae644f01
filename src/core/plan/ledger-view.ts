import { hash } from 'node:crypto';
import { labelOf, NO_MEMBER } from '../define/members.js';
import { ledgerTargets, type Dependency, type Pipeline } from '../define/pipeline.js';
import type { Period, TimeRange } from '../time/calendar.js';
import { labelFor, memberRead, periodsRead, type PartitionRef } from './dependencies.js';
import type { Inputs, Load, PartitionRecord, PipelineRecord } from './records.js';

const NO_RECORD: PartitionRecord = { loads: [], unfinished: [] };

/** A digest of some partitions' loads, whatever their order. Ledgers store it, so its form can't change. */
export function digestOf(lines: string[]): string {
  return hash('sha256', lines.sort().join('\n')).slice(0, 24);
}

/** An upstream partition that a partition can't be built without. */
export interface Lack extends PartitionRef {
  isLost: boolean;
}

/** The ledger and the unfinished runs at one moment. States are derived from it, never stored. */
export class LedgerView {
  /** For each chain: how far it is known to be sound, and its oldest stale partition if that has been found. */
  readonly #chains = new Map<string, { soundUntil: number; stale?: Period }>();

  readonly #everyMember = new Map<string, string[]>();
  #asked: PartitionRef | undefined;
  #answer = NO_RECORD;

  /** Without `hasWholeChains`, it holds too little to tell that a chain is stale further back. */
  constructor(
    private readonly records: ReadonlyMap<string, PipelineRecord>,
    readonly now: number,
    private readonly hasWholeChains = true,
  ) {}

  /** The present members. A pipeline without `each` has one, with no name. */
  members({ name, each }: Pipeline): string[] {
    return each ? (this.records.get(name)?.members ?? []).map((member) => member.name) : [NO_MEMBER];
  }

  /** The present members, and removed ones that it has a record of. */
  everyMember(pipeline: Pipeline): string[] {
    const { name } = pipeline;
    if (!this.#everyMember.has(name)) {
      const recorded = this.records.get(name)?.partitions.keys() ?? [];
      this.#everyMember.set(name, [...new Set([...this.members(pipeline), ...recorded])]);
    }
    return this.#everyMember.get(name)!;
  }

  /** The present members that had joined by an instant, and were not away then. */
  membersBy({ name, each }: Pipeline, instant: number): string[] {
    const members = each && this.records.get(name)?.members;
    // A function that has never given any leaves a gap, and not a total of nothing.
    if (!members?.length) return [NO_MEMBER];
    const holdsIt = ({ start, end }: TimeRange): boolean => start <= instant && instant < end;
    return members
      .filter(({ joinedAt, absences }) => joinedAt <= instant && !absences.some(holdsIt))
      .map((member) => member.name);
  }

  record(partition: PartitionRef): PartitionRecord {
    // Callers ask several things of one partition in a row, and among a million each lookup misses the cache.
    if (partition !== this.#asked) {
      const { pipeline, member, period } = partition;
      this.#asked = partition;
      this.#answer = this.records.get(pipeline.name)?.partitions.get(member)?.get(period.key) ?? NO_RECORD;
    }
    return this.#answer;
  }

  /** The entries for the targets that the pipeline has today. */
  loads(partition: PartitionRef): Load[] {
    return currentLoads(partition.pipeline, this.record(partition).loads);
  }

  loadedKeys(pipeline: Pipeline, member: string): string[] {
    const records = this.records.get(pipeline.name)?.partitions.get(member) ?? [];
    return [...records]
      .filter(([, { loads }]) => currentLoads(pipeline, loads).length > 0)
      .map(([key]) => key);
  }

  isLoaded(partition: PartitionRef): boolean {
    return this.loads(partition).length > 0;
  }

  isPartial(partition: PartitionRef): boolean {
    return this.loads(partition).some(({ wasOpen }) => wasOpen);
  }

  /** It has rows that were read after it was complete. */
  isWhole(partition: PartitionRef): boolean {
    return this.isLoaded(partition) && !this.isPartial(partition);
  }

  /** It was read while open, and has since become complete. */
  needsFinalLoad(partition: PartitionRef): boolean {
    return this.isPartial(partition) && this.now >= partition.pipeline.calendar.completeAt(partition.period);
  }

  isExpired({ pipeline, period }: PartitionRef): boolean {
    return this.now >= pipeline.calendar.expiresAt(period);
  }

  /** No more rows can come: it has expired, and no run has read it in time that is yet to write. */
  isOutOfReach(partition: PartitionRef): boolean {
    return this.isExpired(partition) && !this.record(partition).unfinished.some(({ hasRead }) => hasRead);
  }

  /** Whether a run has read it at or after an instant. */
  isReadSince(partition: PartitionRef, instant: number): boolean {
    const loads = this.loads(partition);
    return loads.length > 0 && loads.every(({ readAt }) => readAt !== null && readAt >= instant);
  }

  latestToken(partition: PartitionRef): number | null {
    const loads = this.loads(partition);
    return loads.length > 0 ? Math.max(...loads.map(({ token }) => token)) : null;
  }

  /** Every upstream partition whose rows a partition is built on, loaded or not. */
  reads(partition: PartitionRef): PartitionRef[] {
    return partition.pipeline.dependencies.flatMap((dependency) => this.#readsOf(partition, dependency));
  }

  /** The upstream partitions that must be loaded before a partition can be. */
  needs(partition: PartitionRef, dependency: Dependency): PartitionRef[] {
    const { upstream } = dependency;
    const member = memberRead(partition, upstream);
    const members = member === undefined ? this.membersBy(upstream, partition.period.end) : [member];
    const window = this.#inWindow(partition, dependency, members);
    if (!this.#isUnderWay(partition)) return window;
    return window.filter(({ period }) => upstream.calendar.completeAt(period) <= this.now);
  }

  /** Those of them that aren't. Partial rows will do only for a partition that is still under way itself. */
  lacks(partition: PartitionRef): Lack[] {
    const takesPartial = this.#isUnderWay(partition);
    return partition.pipeline.dependencies.flatMap((dependency) =>
      this.needs(partition, dependency)
        .filter((upstream) => !(takesPartial ? this.isLoaded(upstream) : this.isWhole(upstream)))
        .map((upstream) => ({ ...upstream, isLost: this.isOutOfReach(upstream) }))
        .filter(({ isLost }) => !(isLost && dependency.allowLost)),
    );
  }

  inputs(partition: PartitionRef): Inputs {
    return this.#digests(partition, (load) => load.fingerprint);
  }

  /** Like `inputs`, but it also differs once rows have changed and changed back. */
  changes(partition: PartitionRef): Inputs {
    return this.#digests(partition, (load) => `${load.fingerprint} ${load.changedAt}`);
  }

  /** Why loaded rows no longer stand. */
  whyStale(partition: PartitionRef): string | undefined {
    if (!this.isLoaded(partition)) return undefined;
    if (!partition.pipeline.afterPrevious || !this.hasWholeChains) return this.#whyItselfStale(partition);
    const stale = this.#oldestStale(partition);
    if (!stale) return undefined;
    if (stale.start === partition.period.start) return this.#whyItselfStale(partition);
    return `it is built on ${labelOf(stale.key, partition.member)}, which is stale`;
  }

  #whyItselfStale(partition: PartitionRef): string | undefined {
    const loads = this.loads(partition);
    if (loads.length === 0) return undefined;
    const version = this.#versionFor(partition);
    const inputs = this.inputs(partition);
    for (const load of loads) {
      if (load.invalidated !== null) return load.invalidated;
      if (load.version < version)
        return `loaded by version ${load.version}, now ${partition.pipeline.version}`;
      for (const upstream in load.inputs) {
        if (!(upstream in inputs) || load.inputs[upstream] === inputs[upstream]) continue;
        return upstream === partition.pipeline.name
          ? 'the partition before it has changed'
          : `${upstream} has changed`;
      }
    }
    return loads.length < partition.pipeline.outputs.length ? 'a table has been added' : undefined;
  }

  /** A version that was deployed after the source forgot a partition leaves it alone. */
  #versionFor(partition: PartitionRef): number {
    const { pipeline, period } = partition;
    if (!this.isExpired(partition)) return pipeline.version;
    const expiresAt = pipeline.calendar.expiresAt(period);
    const inTime = this.records.get(pipeline.name)?.versions.findLast(({ at }) => at < expiresAt);
    return Math.min(inTime?.version ?? 0, pipeline.version);
  }

  /** The oldest stale partition of a chain up to this one. Each is looked at once, however many ask. */
  #oldestStale({ pipeline, member, period }: PartitionRef): Period | undefined {
    const name = `${pipeline.name}/${member}`;
    const chain = this.#chains.get(name) ?? { soundUntil: pipeline.calendar.first.start };
    this.#chains.set(name, chain);
    while (!chain.stale && chain.soundUntil < period.end) {
      const next = pipeline.calendar.at(chain.soundUntil);
      if (this.#whyItselfStale({ pipeline, member, period: next })) chain.stale = next;
      else chain.soundUntil = next.end;
    }
    return chain.stale && chain.stale.start <= period.start ? chain.stale : undefined;
  }

  /** It is open, or a snapshot within its period. */
  #isUnderWay({ pipeline: { calendar }, period }: PartitionRef): boolean {
    return this.now < period.end + calendar.settle;
  }

  #readsOf(partition: PartitionRef, dependency: Dependency): PartitionRef[] {
    const member = memberRead(partition, dependency.upstream);
    return this.#inWindow(
      partition,
      dependency,
      member === undefined ? this.everyMember(dependency.upstream) : [member],
    );
  }

  #inWindow({ pipeline, period }: PartitionRef, dependency: Dependency, members: string[]): PartitionRef[] {
    const window: PartitionRef[] = [];
    for (const read of periodsRead(pipeline, dependency, period)) {
      for (const member of members) window.push({ pipeline: dependency.upstream, member, period: read });
    }
    return window;
  }

  #digests(partition: PartitionRef, describe: (load: Load) => string | null): Inputs {
    const digests: Inputs = {};
    for (const dependency of partition.pipeline.dependencies) {
      const lines: string[] = [];
      for (const upstream of this.#readsOf(partition, dependency)) {
        for (const load of this.loads(upstream)) lines.push(`${labelFor(upstream)} ${describe(load)}`);
      }
      digests[dependency.upstream.name] = digestOf(lines);
    }
    return digests;
  }
}

const targetsOf = new WeakMap<Pipeline, string[]>();

function currentLoads(pipeline: Pipeline, loads: Load[]): Load[] {
  if (loads.length === 0) return loads;
  const targets = targetsOf.get(pipeline) ?? targetsOf.set(pipeline, ledgerTargets(pipeline)).get(pipeline)!;
  const isCurrent = ({ target }: Load): boolean => targets.includes(target);
  return loads.every(isCurrent) ? loads : loads.filter(isCurrent);
}
