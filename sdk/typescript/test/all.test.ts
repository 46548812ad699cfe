// One entry, so that the tests share a process and a space. sdk/typescript_test.go runs it on the packed package.
import './client.js';
import './runs.js';
import './files.js';
import './processes.js';
import './faults.js';
import './tools.js';
import './capabilities.js';
import './builds.js';
import './secrets.js';
