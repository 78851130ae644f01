import { PermanentError } from '../../src/core/errors.js';
import { LIMITS } from '../../src/core/limits.js';
import { SECOND } from '../../src/core/time/duration.js';
import { fieldsOf, INCIDENTAL, type Answer, type Field } from './answer.js';
import type { Outgoing } from './http.js';
import { digest } from './kept.js';

/** A step that pauses before it asks again is polling. A paging loop may pause too, but briefly. */
const PAGING = { mostRepeats: LIMITS.repeatedPages, pollingPause: SECOND };
const OTHER = { mostRepeats: LIMITS.repeatedAnswers, pollingPause: 20 };

/** Names by which an answer points to a further page, with only their letters left. */
const FURTHER_PAGE =
  /^(x|odata|has|is|total)?((next|more|pages?)(pages?|link|ur[il]|token|offset|marker|key|id|start|results|records|items|data)*|\w*cursor|\w*continu\w*|marker|offset|after|scrollid)$/i;

/** Stops a loop that keeps asking the same and hearing the same. */
export class Circles {
  /** Digests of the answers to each request, from its second asking on. */
  readonly #heard = new Map<string, Set<string>>();
  #repeats = 0;

  /** `pause` is how long the step took, after its last answer, to make this request. */
  watch(request: Outgoing, identity: string, answer: Answer, pause: number): void {
    if (request.replay === false) return;
    const heard = this.#heard.get(identity);
    if (!heard) {
      this.#heard.set(identity, new Set());
      this.#repeats = 0;
      return;
    }

    const fields = fieldsOf(answer.body).filter(([name]) => !INCIDENTAL.test(name));
    const content = digest(JSON.stringify(fields));
    const { mostRepeats, pollingPause } = pointsFurther(answer, fields) ? PAGING : OTHER;
    this.#repeats = heard.has(content) && pause < pollingPause ? this.#repeats + 1 : 0;
    heard.add(content);
    if (this.#repeats < mostRepeats) return;

    const { method, url } = request;
    throw new PermanentError(
      `The same request keeps repeating: ${method} ${url.origin}${url.pathname} brought nothing new ` +
        `${this.#repeats} times in a row. Check how the loop finds its next page. ` +
        'To poll on purpose, pass replay: false or throw NotReady with retryAfter.',
    );
  }
}

function pointsFurther({ headers }: Answer, fields: Field[]): boolean {
  const isLinked = headers.some(([name, value]) => name === 'link' && /rel="?next/.test(value));
  return (
    isLinked ||
    [...headers, ...fields].some(([name, value]) => value && FURTHER_PAGE.test(name.replace(/[^a-z]/gi, '')))
  );
}
