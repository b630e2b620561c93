import { MutationCache, QueryCache, QueryClient, queryOptions, useMutation } from '@tanstack/react-query';
import type { Call, CallRef, Conversation, Json, Page, Turn, TurnRef } from '../../src/index.ts';
import { ApiError, callPath, conversationPath, get, hasStatus, type Query, turnPath } from './http.ts';

/** A deadline can pass, and a worker can leave, with no notice of it. */
export const POLL_MS = 10_000;
const REFRESH_GAP_MS = 100;

function onError(error: Error): void {
  if (hasStatus(error, 401)) queries.setQueryData(['session'], null);
}

const mayPass = (error: Error) =>
  hasStatus(error, 0, 429) || (error instanceof ApiError && error.status >= 500);

export const queries = new QueryClient({
  queryCache: new QueryCache({ onError }),
  mutationCache: new MutationCache({ onError }),
  defaultOptions: {
    // Nothing is kept once it is off the screen, so a page never opens on an old state.
    queries: {
      gcTime: 0,
      networkMode: 'always',
      refetchOnReconnect: true,
      retry: (failures, error) => failures < 1 && mayPass(error),
      retryDelay: 500,
    },
    // The default would hold a decision made offline, and send it whenever the network is back.
    mutations: { networkMode: 'always' },
  },
});

export const inboxQuery = (filter: Query) =>
  queryOptions({
    queryKey: ['inbox', filter],
    queryFn: () => get<Page<Call>>('/inbox', filter),
    refetchInterval: POLL_MS,
  });

export const conversationQuery = (id: string) =>
  queryOptions({
    queryKey: ['conversation', id],
    queryFn: () => get<Conversation>(conversationPath(id)),
    meta: { isFixed: true },
  });

export const turnQuery = (turn: TurnRef) =>
  queryOptions({ queryKey: ['turn', turnPath(turn)], queryFn: () => get<Turn>(turnPath(turn)) });

export const callQuery = (call: CallRef) =>
  queryOptions({
    queryKey: ['call', callPath(call)],
    queryFn: () => get<Call & { inputSchema?: Json }>(callPath(call)),
  });

export const agentsQuery = queryOptions({
  queryKey: ['agents'],
  queryFn: async () => (await get<Page<{ agent: string }>>('/agents')).items.map(({ agent }) => agent),
  refetchInterval: POLL_MS,
});

const refreshing = new Map<string, { isDue: boolean }>();

/** Refetches at once. However many notices come meanwhile, one more refetch follows the last of them. */
export async function refresh(...queryKey: string[]): Promise<void> {
  const name = JSON.stringify(queryKey);
  const isRunning = refreshing.has(name);
  const state = Object.assign(refreshing.get(name) ?? {}, { isDue: true });
  if (isRunning) return;
  refreshing.set(name, state);
  while (state.isDue) {
    // A request already on its way is joined, but it may have been answered before the change.
    state.isDue = queries.isFetching({ queryKey }) > 0;
    await queries.invalidateQueries({ queryKey }, { cancelRefetch: false });
    await new Promise((resolve) => setTimeout(resolve, REFRESH_GAP_MS));
  }
  refreshing.delete(name);
}

/** A write. Whether it is taken or refused, the page then shows what the store says. */
export function useWrite<Input = void>(write: (input: Input) => Promise<unknown>) {
  return useMutation({
    mutationFn: write,
    onSettled: (_reply, error) =>
      // A query marked `isFixed` holds what no write changes.
      hasStatus(error, 0)
        ? undefined
        : queries.invalidateQueries({ predicate: ({ meta }) => !meta?.isFixed }),
  });
}
