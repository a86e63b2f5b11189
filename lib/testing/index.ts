export { MemoryLockStore } from './memory-lock-store.js';
