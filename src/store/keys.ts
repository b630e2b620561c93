import { hash, randomUUID } from 'node:crypto';

/** Keeps any id from being read as a separator, a hash tag or a line break. */
export const escapeId = encodeURIComponent;
export const unescapeId = decodeURIComponent;

export const joinIds = (ids: string[]) => ids.map(escapeId).join('/');
export const splitIds = (text: string) => text.split('/').map(unescapeId);

/** 62 random bits. randomUUID draws from a pool, where randomBytes makes a system call. */
export const shortId = () => randomUUID().slice(-17);

export const formatKey = (namespace: string) => `${escapeId(namespace)}:format`;

export interface ConversationKeys {
  partition: number;
  /** A hash of its snapshots. */
  records: string;
  /** A list of its entries. */
  journal: string;
}

const RECENT_CONVERSATIONS = 4096;

/** Every key name. A conversation and its index entries share a partition's hash tag, and so one slot. */
export class Keys {
  readonly partitions: readonly number[];
  readonly queuePrefix: string;
  readonly wakeups: string;
  readonly schemas: string;
  readonly roster: string;
  readonly #namespace: string;
  readonly #recent = new Map<string, ConversationKeys>();

  constructor(namespace: string, partitions: number) {
    this.#namespace = escapeId(namespace);
    this.partitions = Array.from({ length: partitions }, (_, partition) => partition);
    this.queuePrefix = `${this.#namespace}:bull`;
    this.schemas = `${this.#namespace}:schemas`;
    this.roster = `${this.#namespace}:roster`;
    this.wakeups = `${this.#namespace}:wakeups`;
  }

  conversation(conversationId: string): ConversationKeys {
    const recent = this.#recent.get(conversationId);
    if (recent) return recent;
    const partition = parseInt(hash('sha1', conversationId).slice(0, 6), 16) % this.partitions.length;
    const id = escapeId(conversationId);
    const keys = {
      partition,
      records: this.inPartition(partition, `records:${id}`),
      journal: this.inPartition(partition, `journal:${id}`),
    };
    if (this.#recent.size >= RECENT_CONVERSATIONS) this.#recent.clear();
    this.#recent.set(conversationId, keys);
    return keys;
  }

  /** A list of the text so far of the step that began at entry `stepEntry`. */
  liveText(conversationId: string, stepEntry: number): { partition: number; key: string } {
    const { partition } = this.conversation(conversationId);
    return { partition, key: this.inPartition(partition, `live:${escapeId(conversationId)}:${stepEntry}`) };
  }

  inPartition(partition: number, name: string): string {
    return `${this.#namespace}:{${partition}}:${name}`;
  }
}
