/** Redis's clock, read locally. Each reply that tells the time corrects it. */
export class Clock {
  #offset = Date.now() - performance.now();

  now(): number {
    return Math.floor(performance.now() + this.#offset);
  }

  /** Redis read `redisMs` at some moment between `sentAt` (by performance.now) and now. */
  correct(redisMs: number, sentAt: number): void {
    const earliest = redisMs - performance.now();
    const latest = redisMs + 1 - sentAt;
    this.#offset = Math.min(Math.max(this.#offset, earliest), latest);
  }
}
