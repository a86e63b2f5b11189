import { MemoryLockStore } from 'nestjs-redis-lock/testing';
import { describeContract } from '../contract/contract';
import { onMemory } from './memory-app';

describeContract(
  'MemoryLockStore',
  async () => {
    const store = new MemoryLockStore();
    return { ...onMemory(store), remove: (key) => expect(store.lose(key)).toBe(true) };
  },
  { noThread: true },
);
