import type { LiveText } from '../domain/messages.ts';
import { LIVE_TEXT_MS, type LiveTexts } from '../store/live-text.ts';

/** Tokens of this long share a write. A step that ends sooner costs none. */
const GATHER_MS = 20;

/** Sends one step's text to watchers. A failed write is dropped: the journal will have the text. */
export class LiveWriter {
  readonly #texts: LiveTexts;
  readonly #conversationId: string;
  readonly #stepEntry: number;
  #gathered: LiveText[] = [];
  #offset = 0;
  #timer: NodeJS.Timeout | undefined;
  #keepAlive: NodeJS.Timeout | undefined;
  #written: Promise<void> | undefined;

  constructor(texts: LiveTexts, conversationId: string, stepEntry: number) {
    this.#texts = texts;
    this.#conversationId = conversationId;
    this.#stepEntry = stepEntry;
  }

  write(type: LiveText['type'], text: string): void {
    if (text === '') return;
    const last = this.#gathered.at(-1);
    if (last?.type === type) last.text += text;
    else this.#gathered.push({ type, offset: this.#offset, text });
    this.#offset += text.length;
    this.#timer ??= setTimeout(() => this.#flush(), GATHER_MS);
  }

  /** Call it once the journal has the step's end. */
  async close(): Promise<void> {
    clearTimeout(this.#timer);
    clearInterval(this.#keepAlive);
    await this.#written?.then(() => this.#texts.drop(this.#conversationId, this.#stepEntry)).catch(() => {});
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    // A model can be silent for minutes, and a late watcher still needs the text so far.
    this.#keepAlive ??= setInterval(() => this.#flush(), LIVE_TEXT_MS / 3);
    this.#written = this.#texts.append(this.#conversationId, this.#stepEntry, this.#gathered).catch(() => {});
    this.#gathered = [];
  }
}
