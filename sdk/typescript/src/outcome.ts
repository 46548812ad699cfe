import { AgentSpacesError, OperationError, PolicyDeniedError } from './errors.js';
import type * as wire from './generated/wire.js';
import type { Run } from './run.js';

type With<T, Names extends keyof T> = T & Required<Pick<T, Names>>;
type Printed = 'stdout' | 'stderr' | 'durationMs' | 'timedOut' | 'outOfMemory' | 'truncated';

/** The event of a command that was carried out, whatever its exit code. */
export type ExecResult = With<wire.ShellEvent, Printed | 'exitCode' | 'diskFull'>;
/** The event of a cell that was carried out, whether or not it raised. */
export type CodeResult = With<wire.CodeEvent, Printed | 'results' | 'kernel' | 'kernelRestarted'>;

/** The operation of `exec` or `runCode` waits for an answer, which `run` takes. */
export class ApprovalRequiredError extends AgentSpacesError {
  readonly run: Run;

  constructor(run: Run) {
    const advice = 'pass onApproval, or call approve() or deny() on the run of this error';
    super('APPROVAL_REQUIRED', `${run.pendingApproval?.reason}; ${advice}`);
    this.run = run;
  }
}

/** Returns the event of a run's one operation, or throws why that was not carried out. */
export function outcome<Type extends wire.Operation['type']>(
  run: Run,
  type: Type,
): Extract<wire.Event, { type: Type }> {
  if (run.pendingApproval) throw new ApprovalRequiredError(run);
  const failed = (message: string) => new OperationError('OPERATION_FAILED', message, { details: { runId: run.id } });
  for (const event of run.events) {
    if (event.type === 'policyDenied') {
      const { rule, reason, suggestion } = event;
      const message = `denied by the policy: ${reason}${suggestion ? `; ${suggestion}` : ''}`;
      throw new PolicyDeniedError('POLICY_DENIED', message, { details: { rule, reason, suggestion } });
    }
    if (event.type === 'error') throw failed(event.message);
    if (event.type !== type) continue;
    if (event.error) throw failed(event.error);
    return event as Extract<wire.Event, { type: Type }>;
  }
  throw failed(`run ${run.id} is ${run.status}`);
}
