/** A worker's capacity, counted in runs and shared by the queues of all its agents. */
export class Slots {
  #free: number;
  #waiting: (() => void)[] = [];
  /** A worker runs one suspect at a time, so that a crash blames no other. */
  holdsSuspect = false;

  constructor(concurrency: number) {
    this.#free = concurrency;
  }

  get hasRoom(): boolean {
    return this.#free > 0;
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

  changed(): Promise<void> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  wake(): void {
    for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
