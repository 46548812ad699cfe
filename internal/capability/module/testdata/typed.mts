// The type checker must object to each line marked "wrong", and to no other.
import { class_ } from '@capabilities/class';
import { CapabilityError, crm, type FindLeadResult } from '@capabilities/crm';
import { odd } from '@capabilities/odd';

export async function use(): Promise<string> {
  const lead: FindLeadResult = await crm.findLead({ email: 'a', limit: null, stage: 'won' });
  await crm.sendMail({ from: { name: 'Ann' }, 'content-type': 'text/plain' });
  await crm.list({ ids: [1, 'a'] });
  await crm.call('unlisted', { any: lead.id + 1 });
  await class_.ping();
  await odd.new({ anything: 1 });
  await odd.cycle({ next: { next: 1 } });
  await crm.findLead({ email: 1 }); // wrong
  await crm.findLead({}); // wrong
  await crm.findLead({ email: 'a', emial: 'a' }); // wrong
  await crm.findLead({ email: 'a', stage: 'lost' }); // wrong
  await crm.findLead({ email: 'a', stage: null }); // wrong
  await crm.sendMail({ from: { name: 1 } }); // wrong
  await odd.text({ choice: 'other' }); // wrong
  lead.id.toUpperCase(); // wrong
  return new CapabilityError('A', 'b').code;
}
