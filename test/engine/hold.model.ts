/** Something that calls take turns on: the key itself, or a hold that has nested calls. */
interface Scope {
  inside?: Call;
  waiters: Call[];
}

interface Call extends Scope {
  /** The call in whose async context it was made. */
  caller?: Call;
  scope: Scope;
  state: 'waiting' | 'working' | 'ended';
  hasStarted?: boolean;
  isLost?: boolean;
  outcome?: string;
}

const isInUse = (call: Call) => call.state === 'working' || call.inside !== undefined;

/** What the manual says of calls on one key, with no Redis, clock or promise in it. */
export class HoldModel {
  private readonly key: Scope = { waiters: [] };
  private readonly calls: Call[] = [];

  /** The index of a call that `step` can apply to. */
  pick(step: string, choice: number): number | undefined {
    const fits = (call: Call) =>
      step === 'nest'
        ? call.hasStarted
        : step === 'cancel'
          ? call.state !== 'ended'
          : call.state === 'working';
    const indexes = this.calls.flatMap((call, index) => (fits(call) ? [index] : []));
    return indexes[choice % indexes.length];
  }

  play(step: string, index = -1) {
    const call = this.calls[index];
    if (step === 'call') this.start();
    else if (step === 'nest') this.start(call);
    else if (step === 'lose') this.lose();
    else if (step === 'cancel') this.refuse(call, 'cancelled');
    else this.end(call, step === 'throw' ? 'thrown' : call.isLost ? 'LockLostError' : 'returned');
  }

  view() {
    const label = (call: Call) => (call.state === 'waiting' ? 'waiting' : call.isLost ? 'lost' : 'holding');
    return { calls: this.calls.map((call) => call.outcome ?? label(call)), isLocked: !!this.key.inside };
  }

  private start(caller?: Call) {
    let parent = caller;
    while (parent && !isInUse(parent)) parent = parent.caller;
    const call: Call = { caller, scope: parent ?? this.key, state: 'waiting', waiters: [] };
    this.calls.push(call);
    call.scope.waiters.push(call);
    if (parent?.isLost) this.refuse(call, 'LockLostError');
    else if (!call.scope.inside) this.admit(call.scope);
  }

  private admit(scope: Scope) {
    scope.inside = scope.waiters.shift();
    if (scope.inside) Object.assign(scope.inside, { state: 'working', hasStarted: true });
  }

  private refuse(call: Call, outcome: string) {
    if (call.state !== 'waiting') return;
    call.scope.waiters = call.scope.waiters.filter((waiter) => waiter !== call);
    Object.assign(call, { state: 'ended', outcome });
  }

  private end(call: Call, outcome: string) {
    Object.assign(call, { state: 'ended', outcome });
    for (let done = call; done.scope?.inside === done && !isInUse(done); done = done.scope as Call) {
      this.admit(done.scope);
    }
  }

  private lose() {
    for (let call = this.key.inside; call; call = call.inside) {
      call.isLost = true;
      for (const waiter of call.waiters) this.refuse(waiter, 'LockLostError');
    }
    this.admit(this.key);
  }
}
