-- Rows as a release with schema version 2 wrote them.
INSERT INTO spaces VALUES ('spc_a', 'k', 'old', '', 'permissive', 'host', '{"memoryMb":1024}', '{"V":"1"}', '{}', 1, NULL, NULL);
INSERT INTO runs VALUES ('run_a', 'spc_a', 'k', 'o', '', 'completed', '1.0', 1, 2);
INSERT INTO run_events VALUES ('run_a', 0, '{"type":"message","timestamp":"2026-01-01T00:00:00Z","operationId":"op_1","success":true}');
