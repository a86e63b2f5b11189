import type { Lock } from 'nestjs-redis-lock';
import { aborted, sleep, waitFor } from '../../support';
import { expectGrowing, isFree, LEASE, lost, waiters, type Behaviour } from '../scene';

export function handOver(it: Behaviour) {
  it('elects one leader, and its successor when it resigns', async ({ a, b, key }) => {
    const terms: Lock[] = [];
    const candidates = [a, b].map((locks) => locks.lead(key, (lock) => void terms.push(lock)));
    const leader = await waitFor(() => candidates.find((one) => one.isLeader));
    const successor = candidates.find((one) => one !== leader)!;
    await waiters(a, key);
    expect([terms.length, successor.isLeader]).toEqual([1, false]);

    await leader.resign();
    expect(terms[0].signal.reason).toMatchObject(lost('resigned'));
    await waitFor(() => successor.isLeader && terms.length === 2);
    expect(leader.isLeader).toBe(false);
    expectGrowing(terms.map((lock) => lock.fencingToken));
    await successor.resign();
  });

  it('stands again after a lost term', async ({ brief, key, remove }) => {
    const terms: Lock[] = [];
    const leadership = brief.lead(key, (lock) => void terms.push(lock));
    await waitFor(() => terms[0]);
    await remove(key);
    expect(await aborted(terms[0].signal)).toMatchObject(lost('taken'));
    await waitFor(() => terms[1]?.isHeld && leadership.isLeader);
    await leadership.resign();
  });

  it('hands a lock to another process, which renews it under a new token', async ({ a, b, brief, key }) => {
    const lock = await a.acquire([key, `${key}too`]);
    const ticket = await lock.detach();
    expect([lock.isHeld, await isFree(b, key)]).toEqual([false, false]);
    await lock.release();

    const adopted = await brief.adopt(ticket);
    expect(adopted.keys).toEqual(lock.keys);
    expect(adopted.fencingToken).toBeGreaterThan(lock.fencingToken);
    await sleep(1.5 * LEASE);
    expect(await isFree(b, key)).toBe(false);
    expect(await adopted.release()).toBe(true);
    expect(await isFree(b, [...lock.keys])).toBe(true);
  });

  it('honours a ticket once', async ({ a, b, key }) => {
    const ticket = await (await a.acquire(key)).detach();
    const adopted = await b.adopt(ticket);
    for (const locks of [a, b])
      await expect(locks.adopt(ticket)).rejects.toMatchObject({ name: 'LockLostError' });
    expect(await adopted.release()).toBe(true);
  });

  it('frees the key when a ticket expires', async ({ a, b, key }) => {
    const ticket = await (await a.acquire(key)).detach({ lease: LEASE });
    const next = await b.acquire(key);
    await expect(a.adopt(ticket)).rejects.toMatchObject({ name: 'LockLostError' });
    expect(await next.release()).toBe(true);
  });
}
