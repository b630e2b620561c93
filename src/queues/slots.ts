/** A worker's capacity, counted in runs and shared by the queues of all its agents. */
export class Slots {
  /** Low-priority runs leave this many free, so that a batch of slow steps never makes a person wait. */
  readonly #keptFree: number;
  #free: number;
  #waiting: (() => void)[] = [];
  /** A worker runs one suspect at a time, so that a crash blames no other. */
  holdsSuspect = false;

  constructor(concurrency: number) {
    this.#free = concurrency;
    this.#keptFree = Math.floor(concurrency / 8);
  }

  get hasRoom(): boolean {
    return this.#free > 0;
  }

  get hasRoomForLow(): boolean {
    return this.#free > this.#keptFree;
  }

  /** Takes as many as it can of those wanted, and says how many. */
  take(wanted: number): number {
    const taken = Math.min(wanted, this.#free);
    this.#free -= taken;
    return taken;
  }

  give(): void {
    this.#free++;
    this.wake();
  }

  /** Whoever had to put a job back is woken first, so that a busy agent cannot starve another. */
  changed(wasPassedOver: boolean): Promise<void> {
    return new Promise((resolve) =>
      wasPassedOver ? this.#waiting.unshift(resolve) : this.#waiting.push(resolve),
    );
  }

  wake(): void {
    for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
