-- Names are text, whatever they hold.
CREATE TABLE "Order ""Lines""; ../x" ("Line No." int PRIMARY KEY, "a,b" text, "select" int, "größe" int, "1st" int[]);
CREATE TABLE "表" (id int PRIMARY KEY);
INSERT INTO "Order ""Lines""; ../x" VALUES (1, E'tab\tquote"''\\ \n', 1, 1, '{1}');
-- step
UPDATE "Order ""Lines""; ../x" SET "select" = 2;
INSERT INTO "表" VALUES (1);
