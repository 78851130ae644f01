import type { Quota } from '../../src/core/define/quota.js';
import type { Answer, Field } from './answer.js';
import type { Outgoing } from './http.js';
import type { Place } from './kept.js';

/** One call of `fetch` or `spend`. Times are those of `performance.now()`. */
export interface Exchange {
  quotas: readonly Quota[];
  /** Its method and path, with ids left out. */
  endpoint: string;
  /** The words of its path, query and body. */
  words: string[];
  isMarked: boolean;
  askedAt: number;
  answeredAt?: number;
  /** Whether the source refused it, or may have. */
  isInDoubt: boolean;
  keptAt?: Place;
  /** The ids that its answer gave out, each as its words. */
  ids: string[][];
}

const ID = /id$|ur[il]$|href|location|name$|token$|handle|job|report|^$/i;
const MOVING_TARGET = /latest|current|newest/i;
const BODY_READ = 4096;

/** What an attempt has asked, in order. When the step says to come back later, it tells which answers said so. */
export class Trail {
  readonly #exchanges: Exchange[] = [];
  #lastAnswered: Exchange | undefined;

  constructor(private readonly stopped: AbortSignal) {}

  get latest(): Exchange | undefined {
    return this.#exchanges.at(-1);
  }

  /** How long the step has been quiet. */
  get pause(): number {
    return performance.now() - (this.#lastAnswered?.answeredAt ?? 0);
  }

  begin(quotas: readonly Quota[], request?: Outgoing): Exchange {
    const body = new TextDecoder().decode(request?.bytes?.subarray(0, BODY_READ));
    const exchange: Exchange = {
      quotas,
      endpoint: request ? `${request.method} ${request.url.pathname.replace(/[\w-]*\d[\w-]*/g, '')}` : '',
      words: request ? wordsOf(`${request.url.href} ${body}`) : [],
      isMarked: request?.replay === true,
      askedAt: performance.now(),
      isInDoubt: true,
      ids: [],
    };
    this.#exchanges.push(exchange);
    return exchange;
  }

  end(exchange: Exchange): void {
    exchange.answeredAt = performance.now();
    if (!this.stopped.aborted) this.#lastAnswered = exchange;
  }

  noteIds(exchange: Exchange, { headers }: Answer, fields: Field[]): void {
    exchange.ids = [...headers.filter(([name]) => name === 'location'), ...fields]
      .filter(([name, value]) => ID.test(name) && ['string', 'number'].includes(typeof value))
      .map(([, value]) => wordsOf(String(value)));
  }

  /** The kept answers that may be a refusal sent with a 200: the last to come, unless one of those is plainly it. */
  possibleRefusals(): Place[] {
    const lastAskedAt = this.latest?.askedAt ?? 0;
    const last = this.#exchanges.filter(({ answeredAt = Infinity }) => answeredAt >= lastAskedAt);
    return last.some(({ isInDoubt }) => isInDoubt) ? [] : placesOf(last);
  }

  /** The kept answers that may have said "not yet", which is all of them but those that ordered something. */
  possiblePolls(): Place[] {
    const poll = this.#lastAnswered;
    const askedLater = new Set<string>();
    const polls: Exchange[] = [];
    for (const exchange of this.#exchanges.toReversed()) {
      const { endpoint, words, ids, isMarked } = exchange;
      const isFollowedUp = ids.some(
        (id) => id.every((word) => askedLater.has(word)) && id.some((word) => !words.includes(word)),
      );
      const isOrder =
        (isMarked && endpoint !== poll?.endpoint) || (isFollowedUp && !MOVING_TARGET.test(endpoint));
      if (exchange === poll || !isOrder) polls.push(exchange);
      for (const word of words) askedLater.add(word);
    }
    return placesOf(polls);
  }
}

function wordsOf(text: string): string[] {
  return text.replace(/^https?:\/\/[^/]*|%[\dA-F]{2}/g, ' ').match(/[\w-]+/g) ?? [];
}

function placesOf(exchanges: Exchange[]): Place[] {
  return exchanges.flatMap(({ keptAt }) => keptAt ?? []);
}
