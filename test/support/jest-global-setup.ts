import { findRedis, localRedis } from './redis/find-redis';

/** Finds or installs Redis once, before the workers start; they inherit the answer. */
export default function setUp() {
  if (findRedis() !== 'docker') return;
  try {
    localRedis();
  } catch (error) {
    console.warn(`Cluster, Sentinel and TLS tests cannot run in Docker. ${(error as Error).message}`);
  }
}
