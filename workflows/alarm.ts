import { condition, defineSignal, setCurrentDetails, setHandler } from '@temporalio/workflow';
import { WAKE_SIGNAL, type Wait } from '../src/protocol.js';

/** Sleeps on a timer or until woken. It holds no activity slot and does not poll. */
export class Alarm {
  #woken = false;

  constructor() {
    setHandler(defineSignal(WAKE_SIGNAL), () => this.wake());
  }

  get isWoken(): boolean {
    return this.#woken;
  }

  wake(): void {
    this.#woken = true;
  }

  /** Call it before asking the database, so that a wake which overtakes the answer is not lost. */
  arm(): void {
    this.#woken = false;
  }

  async sleep({ why, ms }: Wait): Promise<void> {
    const isWoken = (): boolean => this.#woken;
    setCurrentDetails(why);
    await (ms === undefined ? condition(isWoken) : condition(isWoken, Math.max(ms, 1), { summary: why }));
    setCurrentDetails('');
  }
}
