--
-- PostgreSQL database dump
--


-- Dumped from database version 15.20 (Debian 15.20-0+deb12u1)
-- Dumped by pg_dump version 15.20 (Debian 15.20-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: barca; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA barca;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: barca_migrations; Type: TABLE; Schema: barca; Owner: -
--

CREATE TABLE barca.barca_migrations (
    name text NOT NULL
);


--
-- Name: definitions; Type: TABLE; Schema: barca; Owner: -
--

CREATE TABLE barca.definitions (
    node text NOT NULL COLLATE pg_catalog."C",
    uid bigint NOT NULL,
    definition text NOT NULL COLLATE pg_catalog."C",
    location text NOT NULL COLLATE pg_catalog."C",
    line integer NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C",
    helpers text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    created double precision NOT NULL
);


--
-- Name: heads; Type: TABLE; Schema: barca; Owner: -
--

CREATE TABLE barca.heads (
    node text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    run_hash text NOT NULL COLLATE pg_catalog."C",
    uid bigint NOT NULL
);


--
-- Name: logs; Type: TABLE; Schema: barca; Owner: -
--

CREATE TABLE barca.logs (
    run_id text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    node text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    stream text NOT NULL COLLATE pg_catalog."C",
    ts double precision NOT NULL,
    text text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: meta; Type: TABLE; Schema: barca; Owner: -
--

CREATE TABLE barca.meta (
    salt text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL
);


--
-- Name: notes; Type: TABLE; Schema: barca; Owner: -
--

CREATE TABLE barca.notes (
    space text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: results; Type: TABLE; Schema: barca; Owner: -
--

CREATE TABLE barca.results (
    node text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    run_hash text NOT NULL COLLATE pg_catalog."C",
    uid bigint NOT NULL,
    definition text NOT NULL COLLATE pg_catalog."C",
    basis text NOT NULL COLLATE pg_catalog."C",
    version text NOT NULL COLLATE pg_catalog."C",
    content text NOT NULL COLLATE pg_catalog."C",
    format text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    size bigint NOT NULL,
    data bytea,
    reads text NOT NULL COLLATE pg_catalog."C",
    created double precision NOT NULL,
    run_id text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: runs; Type: TABLE; Schema: barca; Owner: -
--

CREATE TABLE barca.runs (
    run_id text NOT NULL COLLATE pg_catalog."C",
    command text COLLATE pg_catalog."C",
    target text COLLATE pg_catalog."C",
    job text COLLATE pg_catalog."C",
    status text COLLATE pg_catalog."C",
    triggered_by text COLLATE pg_catalog."C",
    started double precision,
    elapsed double precision,
    steps_total bigint,
    steps_executed bigint,
    steps_cached bigint,
    attempts bigint,
    error text COLLATE pg_catalog."C",
    failed_node text COLLATE pg_catalog."C",
    detail text COLLATE pg_catalog."C"
);


--
-- Name: steps; Type: TABLE; Schema: barca; Owner: -
--

CREATE TABLE barca.steps (
    run_id text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    node text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    detail text NOT NULL COLLATE pg_catalog."C",
    run_hash text NOT NULL COLLATE pg_catalog."C",
    attempts integer NOT NULL,
    started double precision NOT NULL,
    elapsed double precision NOT NULL,
    error text NOT NULL COLLATE pg_catalog."C",
    traceback text NOT NULL COLLATE pg_catalog."C"
);


--
-- Data for Name: barca_migrations; Type: TABLE DATA; Schema: barca; Owner: -
--

INSERT INTO barca.barca_migrations VALUES ('0001_initial');


--
-- Data for Name: definitions; Type: TABLE DATA; Schema: barca; Owner: -
--

INSERT INTO barca.definitions VALUES ('pipeline.py:rate', 1798915396560194630, '22288ea475e231fad987bfea8e9c139b', 'pipeline.py:rate', 16, 'sensor', 'ad6d6817351c31267cf33fd31b8d1380', '99aa06d3014798d86001c324468d497f', '@sensor(freshness=Schedule("* * * * * *"))
def rate():
    return 2', 1798915396.5601938);
INSERT INTO barca.definitions VALUES ('pipeline.py:model', 1798915396560194630, '7f11b967de226a51c101f32bc2de0df6', 'pipeline.py:model', 21, 'asset', 'bc25dbd118d4ab1c783c140eee88694e', '69d0f2f81def4fa4da523d50b8ce97ba', '@asset(freshness=Manual)
def model():
    called("model")
    return list(range(1000))', 1798915396.5601938);
INSERT INTO barca.definitions VALUES ('pipeline.py:rows', 1798915396560194630, '1ad97dad943a8e9859d62dd227ac77e4', 'pipeline.py:rows', 27, 'asset', 'a9b8817c5dece4523b12ec2ea34620b6', '254ab95c62faa4cbefcecd3c2b08b842', '@asset(inputs={"rate": rate}, partitions={"day": partitions([date(2026, 1, 1), 7, "x"])})
def rows(rate, day):
    called("rows")
    with open("note.txt") as file:
        return (day, rate, file.read())', 1798915396.5601938);
INSERT INTO barca.definitions VALUES ('pipeline.py:has_a_note', 1798915396560194630, 'f9c1e03be02b30b9b0e9edc1a4496ae5', 'pipeline.py:has_a_note', 34, 'check', 'df685ed64e7fad790ff1ddd8dc151e42', '15d5a475bf136251bf83258e975fadfa', '@check(rows)
def has_a_note(row):
    called("has_a_note")
    assert row[2]', 1798915396.5601938);
INSERT INTO barca.definitions VALUES ('pipeline.py:writer', 1798915396560194630, '712f8aab838e555dff80bfc3aac9538c', 'pipeline.py:writer', 40, 'asset', 'd5a08f713764605a7710a28041d210aa', '254ab95c62faa4cbefcecd3c2b08b842', '@asset
def writer():
    called("writer")
    with open("side é.txt", "w") as file:
        file.write("aside")', 1798915396.5601938);
INSERT INTO barca.definitions VALUES ('pipeline.py:reader', 1798915396560194630, 'f2f6691c011e54bcf0abfaa004073e39', 'pipeline.py:reader', 47, 'asset', 'fa75cdc0c87343713a982b548cc7cb6e', '254ab95c62faa4cbefcecd3c2b08b842', '@asset(inputs={"_writer": writer})
def reader(_writer):
    called("reader")
    with open("side é.txt") as file:
        return file.read()', 1798915396.5601938);
INSERT INTO barca.definitions VALUES ('pipeline.py:loaded', 1798915396560194630, 'cd84f3334765f27e14685148ee53759f', 'pipeline.py:loaded', 54, 'asset', '8f6aeac606f6e0fecdde86204df92656', '8b66d866edee413de07a73513a952e24', '@asset
def loaded():
    called("loaded")
    with closing(sqlite3.connect("shop.db")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS sales AS SELECT 40 AS amount")', 1798915396.5601938);
INSERT INTO barca.definitions VALUES ('pipeline.py:sales', 1798915396560194630, 'ca2d62d5b9af0872f076d6d261ec3b34', 'pipeline.py:sales', 61, 'asset', '595de3d17a8a62a579706a9c59bf741a', 'c77a684403b2e7b7023ef605348b14bc', '@asset(inputs={"_loaded": loaded})
def sales(_loaded):
    called("sales")
    with closing(sqlite3.connect("shop.db")) as db:
        return db.execute("SELECT sum(amount) FROM sales").fetchone()[0]', 1798915396.5601938);
INSERT INTO barca.definitions VALUES ('pipeline.py:total', 1798915396560194630, '8785466ca0ca43bfc8a501a8bce535b1', 'pipeline.py:total', 68, 'asset', '86ad26da08dd8da7969da910129d92c8', '69d0f2f81def4fa4da523d50b8ce97ba', '@sink("total.json")
@asset(inputs={"rows": collect(rows), "model": model, "reader": reader, "sales": sales})
def total(rows, model, reader, sales):
    called("total")
    return len(rows) + sum(model) + len(reader) + sales', 1798915396.5601938);
INSERT INTO barca.definitions VALUES ('pipeline.py:publish', 1798915396560194630, '94b365da54d3f7e837388b5765ecdf66', 'pipeline.py:publish', 75, 'task', '0778cbaa80530ab98bc08c235ce47d65', '254ab95c62faa4cbefcecd3c2b08b842', '@task(inputs={"total": total}, freshness=Always)
def publish(total):
    called("publish")
    print("published", total)', 1798915396.5601938);
INSERT INTO barca.definitions VALUES ('pipeline.py:nightly', 1798915396560194630, 'ae7bc466441943512bb05cfebfdc5768', 'pipeline.py:nightly', 81, 'task', '6412ea930a1d3fee3e80cca3ac78e11c', '15d5a475bf136251bf83258e975fadfa', '@task(freshness=Schedule("0 3 * * *"))
def nightly():
    called("nightly")', 1798915396.5601938);
INSERT INTO barca.definitions VALUES ('pipeline.py:queued', 1798915396560194630, '4891abb30a78137e549b691459475ef8', 'pipeline.py:queued', 86, 'task', '7d53f36f4e303e668d809d721e2565f7', 'fe5aa9a297a54a6dc605a9be1a9899a7', '@task
def queued():
    while not os.path.exists("go"):
        time.sleep(0.01)
    called("queued")', 1798915396.5601938);


--
-- Data for Name: heads; Type: TABLE DATA; Schema: barca; Owner: -
--

INSERT INTO barca.heads VALUES ('pipeline.py:model', '', 'e44e642c330c1e4282084fb8a8844469', 1798915396570514170);
INSERT INTO barca.heads VALUES ('pipeline.py:writer', '', '9728ac874bd1ee40ce37f9137ffecd71', 1798915396763293810);
INSERT INTO barca.heads VALUES ('pipeline.py:loaded', '', '0c5015bbfd58106bb14fbf326f9593af', 1798915396767614510);
INSERT INTO barca.heads VALUES ('pipeline.py:reader', '', 'e751be761029f7a31e749e2446dcde0b', 1798915396770995930);
INSERT INTO barca.heads VALUES ('pipeline.py:sales', '', 'dc4fc9ec7e39974455dcda6afa983f84', 1798915396772899940);
INSERT INTO barca.heads VALUES ('pipeline.py:rate', '', '1ce7ec18bc0430bc362a52b9026bd638', 1798915396773996500);
INSERT INTO barca.heads VALUES ('pipeline.py:rows', 'day=2026-01-01', 'c13aa997fb3c96520c76378fa2ab8062', 1798915396778521620);
INSERT INTO barca.heads VALUES ('pipeline.py:rows', 'day=7', '13adc94f0759796be5f17bd84f93432f', 1798915396780146660);
INSERT INTO barca.heads VALUES ('pipeline.py:rows', 'day=x', 'b5981f6ed4be0df9235b6532eb7e13b1', 1798915396781264900);
INSERT INTO barca.heads VALUES ('pipeline.py:has_a_note', 'day=2026-01-01', 'f6301f400b878d6b2033b49c46967224', 1798915396782801270);
INSERT INTO barca.heads VALUES ('pipeline.py:has_a_note', 'day=7', '0fed79cb29c0b312e8767b4954c42b89', 1798915396784249340);
INSERT INTO barca.heads VALUES ('pipeline.py:has_a_note', 'day=x', 'f641cc049d081214794d9c3acdbb6602', 1798915396784765370);
INSERT INTO barca.heads VALUES ('pipeline.py:total', '', '532c357bd2b6800c49014f69c4c9277c', 1798915396785892810);
INSERT INTO barca.heads VALUES ('pipeline.py:publish', '', 'f19bc898b9ae707cb2ec9c42d264e8f1', 1798915398072609930);


--
-- Data for Name: logs; Type: TABLE DATA; Schema: barca; Owner: -
--

INSERT INTO barca.logs VALUES ('6b39454655231855', 1, 'pipeline.py:publish', '', 'stdout', 1798915398.0702643, 'published 499548');


--
-- Data for Name: meta; Type: TABLE DATA; Schema: barca; Owner: -
--

INSERT INTO barca.meta VALUES ('6aed2f85d929e6ceeae51bd721bcde6d', 3);


--
-- Data for Name: notes; Type: TABLE DATA; Schema: barca; Owner: -
--

INSERT INTO barca.notes VALUES ('graph', 'recorded', '"f8e870575a49d015adf883361a01f426"');
INSERT INTO barca.notes VALUES ('parts', '99aa06d3014798d86001c324468d497f', '{}');
INSERT INTO barca.notes VALUES ('parts', '69d0f2f81def4fa4da523d50b8ce97ba', '{"pipeline.py:called": "2bd29a9c553717eb8d16418ecd31e417"}');
INSERT INTO barca.notes VALUES ('source', '2bd29a9c553717eb8d16418ecd31e417', '"def called(name):\n    with untracked(), open(\"calls.txt\", \"a\") as file:\n        file.write(name + \"\\n\")"');
INSERT INTO barca.notes VALUES ('parts', '254ab95c62faa4cbefcecd3c2b08b842', '{"pipeline.py:called": "2bd29a9c553717eb8d16418ecd31e417"}');
INSERT INTO barca.notes VALUES ('parts', '15d5a475bf136251bf83258e975fadfa', '{"pipeline.py:called": "2bd29a9c553717eb8d16418ecd31e417"}');
INSERT INTO barca.notes VALUES ('parts', '8b66d866edee413de07a73513a952e24', '{"pipeline.py:called": "2bd29a9c553717eb8d16418ecd31e417"}');
INSERT INTO barca.notes VALUES ('parts', 'c77a684403b2e7b7023ef605348b14bc', '{"pipeline.py:called": "2bd29a9c553717eb8d16418ecd31e417"}');
INSERT INTO barca.notes VALUES ('parts', 'fe5aa9a297a54a6dc605a9be1a9899a7', '{"pipeline.py:called": "2bd29a9c553717eb8d16418ecd31e417"}');
INSERT INTO barca.notes VALUES ('writers', '''calls.txt''', '["pipeline.py:model", 1798915396.5708468]');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:model  de2cdc011edbb86e', '1798915396570514170');
INSERT INTO barca.notes VALUES ('writers', '''side \xe9.txt''', '["pipeline.py:writer", 1798915396.7641098]');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:writer  de2cdc011edbb86e', '1798915396763293810');
INSERT INTO barca.notes VALUES ('readers ''shop.db''', 'pipeline.py:loaded', '1');
INSERT INTO barca.notes VALUES ('writers', '''shop.db''', '["pipeline.py:loaded", 1798915396.7682657]');
INSERT INTO barca.notes VALUES ('databases', 'shop.db', '{"left": "95a975a431e4622d4c9a8fc69cc16e87", "epoch": "177135f8dcdfec94a7d785185262aef0", "count": 0, "tasks": {}}');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:loaded  de2cdc011edbb86e', '1798915396767614510');
INSERT INTO barca.notes VALUES ('readers ''side \xe9.txt''', 'pipeline.py:reader', '1');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:reader  de2cdc011edbb86e', '1798915396770995930');
INSERT INTO barca.notes VALUES ('readers ''shop.db''', 'pipeline.py:sales', '1');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:sales  de2cdc011edbb86e', '1798915396772899940');
INSERT INTO barca.notes VALUES ('readers ''note.txt''', 'pipeline.py:rows', '1');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:rows day=2026-01-01 de2cdc011edbb86e', '1798915396778521620');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:rows day=7 de2cdc011edbb86e', '1798915396780146660');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:rows day=x de2cdc011edbb86e', '1798915396781264900');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:has_a_note day=2026-01-01 de2cdc011edbb86e', '1798915396782801270');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:has_a_note day=7 de2cdc011edbb86e', '1798915396784249340');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:has_a_note day=x de2cdc011edbb86e', '1798915396784765370');
INSERT INTO barca.notes VALUES ('latest', 'pipeline.py:total  de2cdc011edbb86e', '1798915396785892810');
INSERT INTO barca.notes VALUES ('sinks pipeline.py:total de2cdc011edbb86e', 'da82c05f9eb2a879e54d9649b7a31abc
', '{"target": "total.json", "of": "726247d7e116cfdfa7f993634975e0be", "files": {"": "6:1798915396789971520:1798915396789971520:9937859"}}');
INSERT INTO barca.notes VALUES ('seal', 'pipeline.py:rows', '{"of": "2acf09d0915710d4ac25b447200d0545", "version": "25231e1e94f524a2154b337bfd718824", "reads": [["file", "note.txt", "fa8119b83a0872a52eea4c91ff03b59b", "5:1798915396342254870:1798915396342254870:9937747"], ["wrote", "calls.txt", "", true]]}');
INSERT INTO barca.notes VALUES ('seal', 'pipeline.py:has_a_note', '{"of": "f7a13290f25e4dc4e8d31c4369a02777", "version": "cd85cd8b3f742ee238ddf79b75101b9c", "reads": [["wrote", "calls.txt", "", true]]}');
INSERT INTO barca.notes VALUES ('schedule', 'pipeline.py:nightly', '{"checked": 1798915397.3203654}');
INSERT INTO barca.notes VALUES ('queue', '6b39454657b5b00b', '{"options": {"command": "run", "targets": ["queued"], "triggered_by": "api", "detail": {"request": {}, "values": false}}, "targets": ["pipeline.py:queued"], "at": 1798915398.1031263, "order": 1798915398103140610}');
INSERT INTO barca.notes VALUES ('stamps', '''shop.db''', '["8192:1798915396766325750:1798915396766325750:9937843", "6355192ab775e65ed27c7e0f84cb9f86"]');
INSERT INTO barca.notes VALUES ('stamps', '''side \xe9.txt''', '["5:1798915396762225920:1798915396762225920:9937827", "1c2fea417fc7df384cfe59b23b1c2d2a"]');
INSERT INTO barca.notes VALUES ('schedule', 'pipeline.py:rate', '{"checked": 1798915398.0091572, "skip_reason": null, "skipped_for": null, "last_fired": 1798915398.0, "last_run": "6b39454655231855", "last_status": "success", "alerted": false}');
INSERT INTO barca.notes VALUES ('targets', '0bfd9f713626e601e0f76070bde9338a', '[{"id": "pipeline.py:rate", "status": "success"}, {"id": "pipeline.py:rows", "status": "success"}, {"id": "pipeline.py:has_a_note", "status": "success"}, {"id": "pipeline.py:total", "status": "success"}, {"id": "pipeline.py:publish", "status": "success"}]');
INSERT INTO barca.notes VALUES ('outcome', '6b39454655231855', '{"outcome": {"status": "success", "run_id": "6b39454655231855", "elapsed_seconds": 0.06390876000023127, "steps_executed": 2, "steps": [{"id": "pipeline.py:rate", "kind": "sensor", "reason": "sensor", "detail": "a sensor always runs", "run_hash": "1ce7ec18bc0430bc362a52b9026bd638", "status": "ran", "attempts": 1, "elapsed_seconds": 0.00784603000010975}, {"id": "pipeline.py:model", "kind": "asset", "run_hash": "e44e642c330c1e4282084fb8a8844469", "status": "cached"}, {"id": "pipeline.py:rows", "kind": "asset", "partitions": {"total": 3, "cached": 3, "will_run": 0, "will_run_keys": []}, "status": "cached"}, {"id": "pipeline.py:has_a_note", "kind": "check", "partitions": {"total": 3, "cached": 3, "will_run": 0, "will_run_keys": []}, "status": "cached"}, {"id": "pipeline.py:writer", "kind": "asset", "run_hash": "9728ac874bd1ee40ce37f9137ffecd71", "status": "cached"}, {"id": "pipeline.py:reader", "kind": "asset", "run_hash": "e751be761029f7a31e749e2446dcde0b", "status": "cached"}, {"id": "pipeline.py:loaded", "kind": "asset", "run_hash": "0c5015bbfd58106bb14fbf326f9593af", "status": "cached"}, {"id": "pipeline.py:sales", "kind": "asset", "run_hash": "dc4fc9ec7e39974455dcda6afa983f84", "status": "cached"}, {"id": "pipeline.py:total", "kind": "asset", "run_hash": "532c357bd2b6800c49014f69c4c9277c", "status": "cached"}, {"id": "pipeline.py:publish", "kind": "task", "reason": "not_materialized", "detail": "it has no result yet", "run_hash": "f19bc898b9ae707cb2ec9c42d264e8f1", "status": "ran", "attempts": 1, "elapsed_seconds": 0.001061439999830327}], "warnings": [], "phases": 1, "targets": {"pipeline.py:rate": {"status": "success"}, "pipeline.py:rows": {"status": "success"}, "pipeline.py:has_a_note": {"status": "success"}, "pipeline.py:total": {"status": "success"}, "pipeline.py:publish": {"status": "success"}}}, "outputs": {"pipeline.py:rate": {"": ["1ce7ec18bc0430bc362a52b9026bd638", 1798915396773996500]}}}');
INSERT INTO barca.notes VALUES ('paused', 'pipeline.py:nightly', '{"until": null}');


--
-- Data for Name: results; Type: TABLE DATA; Schema: barca; Owner: -
--

INSERT INTO barca.results VALUES ('pipeline.py:model', '', 'e44e642c330c1e4282084fb8a8844469', 1798915396570514170, '7f11b967de226a51c101f32bc2de0df6', '', 'f32586a9b7e7986da6c6cc54245ae418', 'f78d964bdac40a311f291d822e39625e', 'json', 'f78d964bdac40a311f291d822e39625e', 3891, NULL, '[["wrote","calls.txt","",true]]', 1798915396.5712516, '6b3945441bcaeb06');
INSERT INTO barca.results VALUES ('pipeline.py:writer', '', '9728ac874bd1ee40ce37f9137ffecd71', 1798915396763293810, '712f8aab838e555dff80bfc3aac9538c', '', '94c5b024e26b3d1bce6a3c4c8112b21c', 'dc32537e27486e2c652e7b35ccc22eda', 'json', 'dc32537e27486e2c652e7b35ccc22eda', 4, '\x6e756c6c', '[["wrote","calls.txt","",true],["wrote","side \u00e9.txt","",false]]', 1798915396.7646344, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:loaded', '', '0c5015bbfd58106bb14fbf326f9593af', 1798915396767614510, 'cd84f3334765f27e14685148ee53759f', '', '6e2ea46801b810716a9430e29b752c1e', '6cf018faaa055908c95f98e4814cc99a', 'json', 'dc32537e27486e2c652e7b35ccc22eda', 4, '\x6e756c6c', '[["database","shop.db","177135f8dcdfec94a7d785185262aef0",0],["wrote","calls.txt","",true],["wrote","shop.db","",false]]', 1798915396.7696688, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:reader', '', 'e751be761029f7a31e749e2446dcde0b', 1798915396770995930, 'f2f6691c011e54bcf0abfaa004073e39', '94c5b024', 'd7bdca5e06bbed672f279142c59959af', '7bb89323d5099b2cad241ef3e0b0ec1d', 'json', '7bb89323d5099b2cad241ef3e0b0ec1d', 7, '\x22617369646522', '[["file","side \u00e9.txt","1c2fea417fc7df384cfe59b23b1c2d2a",""],["wrote","calls.txt","",true]]', 1798915396.7713847, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:sales', '', 'dc4fc9ec7e39974455dcda6afa983f84', 1798915396772899940, 'ca2d62d5b9af0872f076d6d261ec3b34', '6e2ea468', 'a9ad8d87a36480cc175c239bfec6ee4f', 'db062448c563095a290b6225d65a7e4d', 'json', 'db062448c563095a290b6225d65a7e4d', 2, '\x3430', '[["database","shop.db","177135f8dcdfec94a7d785185262aef0",0],["wrote","calls.txt","",true]]', 1798915396.7733307, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:rate', '', '1ce7ec18bc0430bc362a52b9026bd638', 1798915396773996500, '22288ea475e231fad987bfea8e9c139b', '', 'afd66ec236241226441768124d233875', 'afd66ec236241226441768124d233875', 'json', 'cb358fcee0dfde56fb95a7322f5da314', 1, '\x32', '', 1798915396.7740178, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:rows', 'day=2026-01-01', 'c13aa997fb3c96520c76378fa2ab8062', 1798915396778521620, '1ad97dad943a8e9859d62dd227ac77e4', 'afd66ec2', '5db6e2d6a968b489c9c68d1e28ca3e97', '96f4a8523882befa7c36838e5a89a1ea', 'pickle', '96f4a8523882befa7c36838e5a89a1ea', 55, '\x8005952c000000000000008c086461746574696d65948c0464617465949394430407ea010194859452944b028c056e6f7465649487942e', '[["file","note.txt","fa8119b83a0872a52eea4c91ff03b59b","5:1798915396342254870:1798915396342254870:9937747"],["wrote","calls.txt","",true]]', 1798915396.77965, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:rows', 'day=7', '13adc94f0759796be5f17bd84f93432f', 1798915396780146660, '1ad97dad943a8e9859d62dd227ac77e4', 'afd66ec2', '91c569014bdded164ba1cba5f5b7b98d', 'f2358421946014735e3593cc101a398f', 'pickle', 'f2358421946014735e3593cc101a398f', 26, '\x8005950f000000000000004b074b028c056e6f7465649487942e', '[["file","note.txt","fa8119b83a0872a52eea4c91ff03b59b","5:1798915396342254870:1798915396342254870:9937747"],["wrote","calls.txt","",true]]', 1798915396.7801738, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:rows', 'day=x', 'b5981f6ed4be0df9235b6532eb7e13b1', 1798915396781264900, '1ad97dad943a8e9859d62dd227ac77e4', 'afd66ec2', '469580d76cfe0c9a3c45f667b7f336a2', '435708383b6585a06dcb93b1c456485b', 'pickle', '435708383b6585a06dcb93b1c456485b', 28, '\x80059511000000000000008c0178944b028c056e6f7465649487942e', '[["file","note.txt","fa8119b83a0872a52eea4c91ff03b59b","5:1798915396342254870:1798915396342254870:9937747"],["wrote","calls.txt","",true]]', 1798915396.7813332, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:has_a_note', 'day=2026-01-01', 'f6301f400b878d6b2033b49c46967224', 1798915396782801270, 'f9c1e03be02b30b9b0e9edc1a4496ae5', '5db6e2d6', '5db3030f1fe18e285d5d6cdfbe346971', 'f41296b9e2d38ac855a9a1372b7155c1', 'json', 'f41296b9e2d38ac855a9a1372b7155c1', 4, '\x74727565', '[["wrote","calls.txt","",true]]', 1798915396.7838228, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:has_a_note', 'day=7', '0fed79cb29c0b312e8767b4954c42b89', 1798915396784249340, 'f9c1e03be02b30b9b0e9edc1a4496ae5', '91c56901', 'bc1f3e2cc4941a910679bd2238c0583b', 'f41296b9e2d38ac855a9a1372b7155c1', 'json', 'f41296b9e2d38ac855a9a1372b7155c1', 4, '\x74727565', '[["wrote","calls.txt","",true]]', 1798915396.7842722, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:has_a_note', 'day=x', 'f641cc049d081214794d9c3acdbb6602', 1798915396784765370, 'f9c1e03be02b30b9b0e9edc1a4496ae5', '469580d7', 'dbc0037593c0119d017dd52386c65f54', 'f41296b9e2d38ac855a9a1372b7155c1', 'json', 'f41296b9e2d38ac855a9a1372b7155c1', 4, '\x74727565', '[["wrote","calls.txt","",true]]', 1798915396.7847898, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:total', '', '532c357bd2b6800c49014f69c4c9277c', 1798915396785892810, '8785466ca0ca43bfc8a501a8bce535b1', 'f32586a9d7bdca5e25231e1ea9ad8d87', 'e6ddad8f7d63054f721d3d50b2447196', '4b6c421f24d586909dc63a9d609f91d9', 'json', '4b6c421f24d586909dc63a9d609f91d9', 6, '\x343939353438', '[["wrote","calls.txt","",true]]', 1798915396.7861352, '6b394544b6c91011');
INSERT INTO barca.results VALUES ('pipeline.py:publish', '', 'f19bc898b9ae707cb2ec9c42d264e8f1', 1798915398072609930, '94b365da54d3f7e837388b5765ecdf66', 'e6ddad8f', '15f5e8fba7c0fb3aca7b121627f5fc94', 'dc32537e27486e2c652e7b35ccc22eda', 'json', 'dc32537e27486e2c652e7b35ccc22eda', 4, '\x6e756c6c', '', 1798915398.0728204, '6b39454655231855');


--
-- Data for Name: runs; Type: TABLE DATA; Schema: barca; Owner: -
--

INSERT INTO barca.runs VALUES ('6b3945441bcaeb06', 'get', 'model', 'pipeline.py:model', 'success', 'manual', 1798915396.554449, 0.01685254999938479, 1, 1, 0, 1, NULL, NULL, '{"files": ["pipeline.py"], "request": {"refresh": ["model"]}}');
INSERT INTO barca.runs VALUES ('6b394544b6c91011', 'get', 'total', 'pipeline.py:total', 'success', 'manual', 1798915396.7309437, 0.059386820000327134, 13, 12, 1, 12, NULL, NULL, '{"files": ["pipeline.py"]}');
INSERT INTO barca.runs VALUES ('6b39454655231855', 'tick', 'pipeline.py:rate', 'pipeline.py:rate', 'success', 'schedule', 1798915398.0105286, 0.06390876000023127, 14, 2, 12, 2, NULL, NULL, '{"files": ["pipeline.py"], "schedule_id": "pipeline.py:rate", "scheduled_at": "2027-01-02T18:43:18Z", "targets": "0bfd9f713626e601e0f76070bde9338a"}');
INSERT INTO barca.runs VALUES ('6b39454657b5b00b', 'run', 'queued', 'pipeline.py:queued', 'pending', 'api', 1798915398.1031263, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"request": {}, "values": false}');


--
-- Data for Name: steps; Type: TABLE DATA; Schema: barca; Owner: -
--

INSERT INTO barca.steps VALUES ('6b3945441bcaeb06', 0, 'pipeline.py:model', '', 'ran', 'a refresh was asked for', 'e44e642c330c1e4282084fb8a8844469', 1, 1798915396.560186, 0.010119449999365315, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 0, 'pipeline.py:writer', '', 'ran', 'it has no result yet', '9728ac874bd1ee40ce37f9137ffecd71', 1, 1798915396.7565203, 0.006245139999919047, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 1, 'pipeline.py:loaded', '', 'ran', 'it has no result yet', '0c5015bbfd58106bb14fbf326f9593af', 1, 1798915396.765462, 0.0019906600000467733, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 2, 'pipeline.py:reader', '', 'ran', 'it has no result yet', 'e751be761029f7a31e749e2446dcde0b', 1, 1798915396.7703187, 0.0005145199993421556, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 3, 'pipeline.py:sales', '', 'ran', 'it has no result yet', 'dc4fc9ec7e39974455dcda6afa983f84', 1, 1798915396.7719865, 0.0007393599998977152, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 4, 'pipeline.py:rate', '', 'ran', 'a sensor always runs', '1ce7ec18bc0430bc362a52b9026bd638', 1, 1798915396.763374, 0.010309160000360862, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 5, 'pipeline.py:rows', 'day=2026-01-01', 'ran', 'it has no result yet', 'c13aa997fb3c96520c76378fa2ab8062', 1, 1798915396.7771719, 0.0007043799996608868, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 6, 'pipeline.py:rows', 'day=7', 'ran', 'it has no result yet', '13adc94f0759796be5f17bd84f93432f', 1, 1798915396.7787178, 0.0005575799996222486, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 7, 'pipeline.py:rows', 'day=x', 'ran', 'it has no result yet', 'b5981f6ed4be0df9235b6532eb7e13b1', 1, 1798915396.7803848, 0.0004764499999510008, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 8, 'pipeline.py:has_a_note', 'day=2026-01-01', 'ran', 'it has no result yet', 'f6301f400b878d6b2033b49c46967224', 1, 1798915396.7816408, 0.0006115500000305474, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 9, 'pipeline.py:has_a_note', 'day=7', 'ran', 'it has no result yet', '0fed79cb29c0b312e8767b4954c42b89', 1, 1798915396.7829828, 0.0006707800002914155, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 10, 'pipeline.py:has_a_note', 'day=x', 'ran', 'it has no result yet', 'f641cc049d081214794d9c3acdbb6602', 1, 1798915396.784375, 0.00031010000020614825, '', '');
INSERT INTO barca.steps VALUES ('6b394544b6c91011', 11, 'pipeline.py:total', '', 'ran', 'it has no result yet', '532c357bd2b6800c49014f69c4c9277c', 1, 1798915396.785339, 0.00046025000028748764, '', '');
INSERT INTO barca.steps VALUES ('6b39454655231855', 0, 'pipeline.py:rate', '', 'ran', 'a sensor always runs', '1ce7ec18bc0430bc362a52b9026bd638', 1, 1798915398.0575504, 0.00784603000010975, '', '');
INSERT INTO barca.steps VALUES ('6b39454655231855', 2, 'pipeline.py:publish', '', 'ran', 'it has no result yet', 'f19bc898b9ae707cb2ec9c42d264e8f1', 1, 1798915398.0698774, 0.001061439999830327, '', '');


--
-- Name: barca_migrations barca_migrations_pkey; Type: CONSTRAINT; Schema: barca; Owner: -
--

ALTER TABLE ONLY barca.barca_migrations
    ADD CONSTRAINT barca_migrations_pkey PRIMARY KEY (name);


--
-- Name: definitions definitions_pkey; Type: CONSTRAINT; Schema: barca; Owner: -
--

ALTER TABLE ONLY barca.definitions
    ADD CONSTRAINT definitions_pkey PRIMARY KEY (node, uid, definition, location);


--
-- Name: heads heads_pkey; Type: CONSTRAINT; Schema: barca; Owner: -
--

ALTER TABLE ONLY barca.heads
    ADD CONSTRAINT heads_pkey PRIMARY KEY (node, key);


--
-- Name: logs logs_pkey; Type: CONSTRAINT; Schema: barca; Owner: -
--

ALTER TABLE ONLY barca.logs
    ADD CONSTRAINT logs_pkey PRIMARY KEY (run_id, seq);


--
-- Name: notes notes_pkey; Type: CONSTRAINT; Schema: barca; Owner: -
--

ALTER TABLE ONLY barca.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (space, name);


--
-- Name: results results_pkey; Type: CONSTRAINT; Schema: barca; Owner: -
--

ALTER TABLE ONLY barca.results
    ADD CONSTRAINT results_pkey PRIMARY KEY (node, run_hash, uid);


--
-- Name: runs runs_pkey; Type: CONSTRAINT; Schema: barca; Owner: -
--

ALTER TABLE ONLY barca.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (run_id);


--
-- Name: steps steps_pkey; Type: CONSTRAINT; Schema: barca; Owner: -
--

ALTER TABLE ONLY barca.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (run_id, seq);


--
-- Name: runs_by_start; Type: INDEX; Schema: barca; Owner: -
--

CREATE INDEX runs_by_start ON barca.runs USING btree (started);


--
-- Name: runs_by_status; Type: INDEX; Schema: barca; Owner: -
--

CREATE INDEX runs_by_status ON barca.runs USING btree (status, started);


--
-- Name: steps_by_node; Type: INDEX; Schema: barca; Owner: -
--

CREATE INDEX steps_by_node ON barca.steps USING btree (node, started);


--
-- PostgreSQL database dump complete
--


