-- The log has only the changes to a document. With the old one beside them, that is enough.
-- loads t: 1
-- loads bare: 2
CREATE TABLE t (id int PRIMARY KEY, other json, doc json);
CREATE TABLE bare (id int PRIMARY KEY, doc json);
INSERT INTO t SELECT n, '[1]', json_object('pad', repeat('x', 300), 'a b', json_array(1, 2, 3, 'long enough'), 'gone', 'long enough', 'n', json_object('é', 'long enough')) FROM (SELECT 1 n UNION SELECT 2 UNION SELECT 3) q;
INSERT INTO bare SELECT id, doc FROM t;
-- step
SET binlog_row_value_options = PARTIAL_JSON;
UPDATE t SET doc = json_set(doc, '$."a b"[1]', 7, '$.n.é', 'short', '$."a b"[last]', true) WHERE id < 3;
UPDATE t SET doc = json_remove(doc, '$.gone', '$."a b"[0]'), other = '[2]' WHERE id > 1;
UPDATE t SET doc = json_set(doc, '$.new', 1, '$."a b"[9]', 2) WHERE id = 2;
SET binlog_row_image = MINIMAL;
UPDATE bare SET doc = json_replace(doc, '$.gone', 'short');
