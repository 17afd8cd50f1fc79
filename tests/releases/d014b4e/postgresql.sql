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
CREATE SCHEMA actlatch;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE actlatch.acknowledgements (
    mode text NOT NULL,
    operation text NOT NULL,
    event bytea NOT NULL,
    at double precision NOT NULL
);
CREATE TABLE actlatch.actions (
    seq bigint NOT NULL,
    space text NOT NULL,
    id text NOT NULL,
    operation text NOT NULL,
    target text NOT NULL,
    fingerprint bytea NOT NULL,
    created_at double precision NOT NULL,
    state text NOT NULL,
    updated_at double precision NOT NULL,
    reason text,
    code text,
    mark text,
    token text,
    leased_at double precision,
    lease_until double precision,
    ledger_seq bigint,
    caller text,
    recipients text NOT NULL,
    submissions bigint NOT NULL,
    submitted_at double precision,
    expires_at double precision,
    contradicted bigint NOT NULL,
    entries bigint NOT NULL,
    result text,
    pruned_in text
);
CREATE TABLE actlatch.evidence (
    seq bigint NOT NULL,
    action bigint NOT NULL,
    at double precision NOT NULL,
    kind text NOT NULL,
    note text NOT NULL,
    actor text NOT NULL
);
CREATE TABLE actlatch.held_payloads (
    action bigint NOT NULL,
    payload text NOT NULL,
    revivable bigint NOT NULL
);
CREATE TABLE actlatch.history (
    action bigint NOT NULL,
    n bigint NOT NULL,
    at double precision NOT NULL,
    move text NOT NULL,
    source text NOT NULL,
    dest text NOT NULL,
    reason text,
    run_id text,
    actor text,
    note text
);
CREATE TABLE actlatch.ledger (
    seq bigint NOT NULL,
    run_id text NOT NULL,
    started_at double precision NOT NULL,
    id text NOT NULL,
    operation text NOT NULL,
    adapter text,
    target text NOT NULL,
    mode text NOT NULL,
    policy_digest text NOT NULL,
    fields text NOT NULL,
    shown text,
    ended_at double precision,
    guards text NOT NULL,
    state text NOT NULL,
    reason text,
    code text,
    replayed bigint NOT NULL,
    invocations bigint NOT NULL,
    side_effects text NOT NULL
);
CREATE TABLE actlatch.meta (
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE actlatch.pauses (
    seq bigint NOT NULL,
    operation text NOT NULL,
    reason text,
    actor text NOT NULL,
    at double precision NOT NULL,
    lifted_by text,
    lifted_at double precision
);
CREATE TABLE actlatch.usage (
    space text NOT NULL,
    operation text NOT NULL,
    scope text NOT NULL,
    at double precision NOT NULL,
    action bigint NOT NULL,
    submission bigint NOT NULL,
    counted bigint NOT NULL,
    amounts text
);
CREATE TABLE actlatch.windows (
    space text NOT NULL,
    operation text NOT NULL,
    scope text NOT NULL,
    per double precision NOT NULL,
    field text NOT NULL,
    since double precision NOT NULL,
    total text NOT NULL
);
INSERT INTO actlatch.acknowledgements VALUES ('live', 'inbox', '\x3339d527f8c6610e66b3df1c2beb38a5', 1767225600.3114982);
INSERT INTO actlatch.actions VALUES (4, 'live', 'pruned:3', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.2367234, 'confirmed', 1766361600.2514734, NULL, NULL, NULL, 'd43c0c5655749e9ae733c163', NULL, NULL, 4, NULL, '2ef5001329fe1307fe48', 1, 1766361600.2415805, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (36, 'live', 'expired', 'refund', 'room', '\xf321502e04e4c18652229b18f0fa5675919bd41ba6ac99f55e56a2335ef233c6', 1766361600.7168734, 'released', 1767225600.004636, 'approval_expired', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '', 0, NULL, NULL, 0, 2, NULL, NULL);
INSERT INTO actlatch.actions VALUES (29, 'live', 'pruned:28', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.6218076, 'confirmed', 1766361600.6308835, NULL, NULL, NULL, 'fbc384f2ad1a936f8182aa3a', NULL, NULL, 29, NULL, '2ef5001329fe1307fe48', 1, 1766361600.6250114, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (34, 'live', 'pruned:33', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.6885724, 'confirmed', 1766361600.7012365, NULL, NULL, NULL, '461bf360edc2feacf9a695ca', NULL, NULL, 34, NULL, '2ef5001329fe1307fe48', 1, 1766361600.6933544, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (32, 'live', 'pruned:31', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.6624055, 'confirmed', 1766361600.6706276, NULL, NULL, NULL, '9d9b7dba140af403e84ca0a8', NULL, NULL, 32, NULL, '2ef5001329fe1307fe48', 1, 1766361600.6652625, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (35, 'live', 'failed:pruned', 'notify', 'room', '\x4a1885ec4eb15f219d79419cd9eb667054882f0c493459a066fda9036fed0988', 1766361600.7054214, 'failed', 1766361600.7137494, 'refused', 'no', NULL, '3fb0389a2a9e8b5049a42421', NULL, NULL, 35, NULL, '2ef5001329fe1307fe48', 1, 1766361600.7078865, NULL, 0, 0, NULL, 'failed');
INSERT INTO actlatch.actions VALUES (31, 'live', 'pruned:30', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.6494145, 'confirmed', 1766361600.6578286, NULL, NULL, NULL, 'cec1fb22ac88b841ffd094ad', NULL, NULL, 31, NULL, '2ef5001329fe1307fe48', 1, 1766361600.6524725, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (30, 'live', 'pruned:29', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.6358404, 'confirmed', 1766361600.6444016, NULL, NULL, NULL, 'c0181d5fdf90493d56b2c932', NULL, NULL, 30, NULL, '2ef5001329fe1307fe48', 1, 1766361600.6389084, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (28, 'live', 'pruned:27', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.6067085, 'confirmed', 1766361600.6162336, NULL, NULL, NULL, '53a0395507c3d617330911d2', NULL, NULL, 28, NULL, '2ef5001329fe1307fe48', 1, 1766361600.6097214, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (33, 'live', 'pruned:32', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.6752305, 'confirmed', 1766361600.6836834, NULL, NULL, NULL, '42c466fc2d04a9746bb7e863', NULL, NULL, 33, NULL, '2ef5001329fe1307fe48', 1, 1766361600.6782324, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (27, 'live', 'pruned:26', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.5926564, 'confirmed', 1766361600.6018035, NULL, NULL, NULL, '89bbe011374e61359de2de24', NULL, NULL, 27, NULL, '2ef5001329fe1307fe48', 1, 1766361600.5957835, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (38, 'live', 'confirmed:007 É x', 'notify', 'Room é', '\x4ab317f3bd48108aea6a999b9380acc7cee9cfb53dc2a9bfb11fd41f60e99954', 1767225600.055345, 'confirmed', 1767225600.064799, NULL, NULL, 'connected', '49a62c1f773f9c4b250e5a66', NULL, NULL, 38, NULL, 'f09d94505d36d6ca44b2', 1, 1767225600.0579581, NULL, 0, 5, '{"key":"0c47607b-021a-4e8e-ae44-6907759ed6f3"}', NULL);
INSERT INTO actlatch.actions VALUES (43, 'live', 'unknown:safe', 'notify', 'room', '\x4a1885ec4eb15f219d79419cd9eb667054882f0c493459a066fda9036fed0988', 1767225600.142074, 'released', 1767225600.1566901, 'resolved_safe', NULL, 'connected', 'a61d5e30e3748ab2f4278577', NULL, NULL, 43, NULL, '2ef5001329fe1307fe48', 1, 1767225600.1445422, NULL, 0, 6, NULL, NULL);
INSERT INTO actlatch.actions VALUES (39, 'live', 'failed', 'notify', 'room', '\x375ff1329ddc23ce4fb0e052fb74b6107d0685c35900a1f118c730bad017a8fc', 1767225600.070157, 'failed', 1767225600.0833762, 'refused', 'no', 'connected', '7b6763680cdec623e6a795cd', NULL, NULL, 39, NULL, '2ef5001329fe1307fe48', 1, 1767225600.076193, NULL, 0, 5, NULL, NULL);
INSERT INTO actlatch.actions VALUES (40, 'live', 'released', 'notify', 'room', '\xe7f876fca9b89e57b65b1e43b6a5750861c99f9eb99446b583a9c839849a8315', 1767225600.0887291, 'released', 1767225600.0989702, 'not_sent', 'down', 'connected', '0db9a353705a19f16c22711d', NULL, NULL, 40, NULL, '2ef5001329fe1307fe48', 1, 1767225600.0914042, NULL, 0, 5, NULL, NULL);
INSERT INTO actlatch.actions VALUES (41, 'live', 'unknown', 'notify', 'room', '\x7e19326b551f9bc465d66ab54d7bcff19cb678082c5ed358c32a3f740e85f52a', 1767225600.1069522, 'unknown', 1767225600.1169362, 'unknown_after_error', 'OSError at write_stores.py:64 in submit', 'connected', '7ec41e181985f3e3ae9715b4', NULL, NULL, 41, NULL, '2ef5001329fe1307fe48', 1, 1767225600.1096733, NULL, 0, 5, NULL, NULL);
INSERT INTO actlatch.actions VALUES (42, 'live', 'failed:reopened', 'notify', 'room', '\x1b704c358dbd5a85da9b916254ea8134afb3bd1cf42f8ea3bf92caf4cda0b5a3', 1767225600.1222782, 'released', 1767225600.1369522, 'reopened', NULL, 'connected', 'ea7688baa01ddb23b96f7f09', NULL, NULL, 42, NULL, '2ef5001329fe1307fe48', 1, 1767225600.1253471, NULL, 0, 6, NULL, NULL);
INSERT INTO actlatch.actions VALUES (44, 'live', 'unknown:complete', 'notify', 'room', '\x4a1885ec4eb15f219d79419cd9eb667054882f0c493459a066fda9036fed0988', 1767225600.163258, 'confirmed', 1767225600.17634, 'resolved_complete', NULL, 'connected', 'a5ae5ccf037cf7a4d54897bd', NULL, NULL, 44, NULL, '2ef5001329fe1307fe48', 1, 1767225600.1655111, NULL, 0, 6, NULL, NULL);
INSERT INTO actlatch.actions VALUES (48, 'live', 'counted:y', 'counted', 'y', '\x4a1885ec4eb15f219d79419cd9eb667054882f0c493459a066fda9036fed0988', 1767225600.23181, 'confirmed', 1767225600.2423882, NULL, NULL, 'connected', '263bece9dbbbcdfe044d1af2', NULL, NULL, 48, NULL, '88b36f8bb118af1639a3', 1, 1767225600.2353601, NULL, 0, 5, '{"key":"b6edd08b-705e-4cc8-afe0-0848f8e0b305"}', NULL);
INSERT INTO actlatch.actions VALUES (45, 'live', 'unknown:failed', 'notify', 'room', '\x4a1885ec4eb15f219d79419cd9eb667054882f0c493459a066fda9036fed0988', 1767225600.180704, 'failed', 1767225600.1924202, 'resolved_failed', NULL, 'connected', 'cdc15d938ea5b68b1144775b', NULL, NULL, 45, NULL, '2ef5001329fe1307fe48', 1, 1767225600.1830652, NULL, 0, 6, NULL, NULL);
INSERT INTO actlatch.actions VALUES (46, 'live', 'unknown:careful', 'careful', 'doubtful', '\x4a1885ec4eb15f219d79419cd9eb667054882f0c493459a066fda9036fed0988', 1767225600.197822, 'unknown', 1767225600.208033, 'unknown_after_error', 'OSError at write_stores.py:64 in submit', 'connected', '41c8f600db7b6e7f6b6637ca', NULL, NULL, 46, NULL, 'bf008c86c659ddb81aad', 1, 1767225600.2012641, NULL, 0, 5, NULL, NULL);
INSERT INTO actlatch.actions VALUES (47, 'live', 'counted:x', 'counted', 'x', '\x4a1885ec4eb15f219d79419cd9eb667054882f0c493459a066fda9036fed0988', 1767225600.2146661, 'confirmed', 1767225600.225531, NULL, NULL, 'connected', '17887f289f68583e3fcbd47c', NULL, NULL, 47, NULL, '12d84d980c0aab0b36b8', 1, 1767225600.218321, NULL, 0, 5, '{"key":"c3c6152a-7cc0-4cfc-a0d5-c170c402a597"}', NULL);
INSERT INTO actlatch.actions VALUES (52, 'live', 'approved', 'refund', 'room', '\x9ea77aebf86c547614a6da10770ac241bf90aa7bb2bf2f3cc85eb142c14928b2', 1767225600.2825363, 'released', 1767225600.2900982, 'approved', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '', 0, NULL, 1767312000.2900984, 0, 2, NULL, NULL);
INSERT INTO actlatch.actions VALUES (53, 'live', 'rejected', 'refund', 'room', '\xb92f36038c3a83bf7cbf8a65bb04f812387e5d4be0e1b93d4a1a41d5d6bf1a5a', 1767225600.285993, 'failed', 1767225600.293785, 'rejected', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '', 0, NULL, NULL, 0, 2, NULL, NULL);
INSERT INTO actlatch.actions VALUES (49, 'live', 'released:pay', 'pay', 'room', '\x8aaca119c1b8244fd3c76b145a5e747abf96e5bccc8772fa125bc595ab63ea63', 1767225600.2481751, 'released', 1767225600.258537, 'not_sent', 'down', 'connected', '62e9636d2a62e55453a99b33', NULL, NULL, 49, NULL, '2ef5001329fe1307fe48', 1, 1767225600.2515402, NULL, 0, 5, NULL, NULL);
INSERT INTO actlatch.actions VALUES (51, 'live', 'held', 'refund', 'room', '\x7c1dc29dd8bfe8962693725deae63c1f8f5b355da734765cf11615833955223e', 1767225600.278633, 'held', 1767225600.278633, 'approval_required', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '', 0, NULL, 1767312000.278633, 0, 1, NULL, NULL);
INSERT INTO actlatch.actions VALUES (54, 'live', 'invoice:7', 'invoice', 'customer-1', '\xd591cb504e6dbb1328a65ddd5513fbad034a4c0fdf36a129c40564f2cb056001', 1767225600.2980862, 'confirmed', 1767225600.3024762, NULL, NULL, NULL, '8d2362b7d4c05cd6a0740bdd', NULL, NULL, 54, 'write.<locals>.send_invoice', 'a22d1dc2bef2e1523e35', 1, 1767225600.2980862, NULL, 0, 4, '7', NULL);
INSERT INTO actlatch.actions VALUES (10, 'live', 'pruned:9', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.3492544, 'confirmed', 1766361600.3594944, NULL, NULL, NULL, '848717ebf8ec06a16367b902', NULL, NULL, 10, NULL, '2ef5001329fe1307fe48', 1, 1766361600.3528714, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (9, 'live', 'pruned:8', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.3325355, 'confirmed', 1766361600.3433404, NULL, NULL, NULL, '33d175ad9ad5d516c0138392', NULL, NULL, 9, NULL, '2ef5001329fe1307fe48', 1, 1766361600.3364074, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (7, 'live', 'pruned:6', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.3005075, 'confirmed', 1766361600.3119175, NULL, NULL, NULL, '1dbc051a92e04f5de1b8e0e3', NULL, NULL, 7, NULL, '2ef5001329fe1307fe48', 1, 1766361600.3051054, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (15, 'live', 'pruned:14', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.4245806, 'confirmed', 1766361600.4332736, NULL, NULL, NULL, 'd6822c83b4c4e3c6889deef0', NULL, NULL, 15, NULL, '2ef5001329fe1307fe48', 1, 1766361600.4278624, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (6, 'live', 'pruned:5', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.2811334, 'confirmed', 1766361600.2937095, NULL, NULL, NULL, 'bed036ec7c7a101e0efea204', NULL, NULL, 6, NULL, '2ef5001329fe1307fe48', 1, 1766361600.2854295, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (26, 'live', 'pruned:25', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.5792766, 'confirmed', 1766361600.5877724, NULL, NULL, NULL, '20c5e009412a2dd835e1314b', NULL, NULL, 26, NULL, '2ef5001329fe1307fe48', 1, 1766361600.5823076, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (12, 'live', 'pruned:11', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.3811555, 'confirmed', 1766361600.3910065, NULL, NULL, NULL, 'a4d49d9eb9b221f0acdc4c39', NULL, NULL, 12, NULL, '2ef5001329fe1307fe48', 1, 1766361600.3849564, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (24, 'live', 'pruned:23', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.5513735, 'confirmed', 1766361600.5604615, NULL, NULL, NULL, 'c612298c9687a42ad6ea1dab', NULL, NULL, 24, NULL, '2ef5001329fe1307fe48', 1, 1766361600.5544724, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (19, 'live', 'pruned:18', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.4787505, 'confirmed', 1766361600.4877565, NULL, NULL, NULL, '0fe75370d9d8a221116a643f', NULL, NULL, 19, NULL, '2ef5001329fe1307fe48', 1, 1766361600.4819984, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (25, 'live', 'pruned:24', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.5656614, 'confirmed', 1766361600.5745006, NULL, NULL, NULL, '322a7de247b5d331238f2b29', NULL, NULL, 25, NULL, '2ef5001329fe1307fe48', 1, 1766361600.5689604, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (21, 'live', 'pruned:20', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.5079124, 'confirmed', 1766361600.5180614, NULL, NULL, NULL, 'b99dac4ede5d938cec6eaaed', NULL, NULL, 21, NULL, '2ef5001329fe1307fe48', 1, 1766361600.5124454, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (14, 'live', 'pruned:13', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.4105065, 'confirmed', 1766361600.4191635, NULL, NULL, NULL, '74a3248ee0e3d2f73bb02a4e', NULL, NULL, 14, NULL, '2ef5001329fe1307fe48', 1, 1766361600.4136324, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (3, 'live', 'pruned:2', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.2138584, 'confirmed', 1766361600.2282684, NULL, NULL, NULL, '34a5bac732c659664e1d0110', NULL, NULL, 3, NULL, '2ef5001329fe1307fe48', 1, 1766361600.2189834, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (17, 'live', 'pruned:16', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.4511034, 'confirmed', 1766361600.4596884, NULL, NULL, NULL, '41c25a7ebb55293c9e68f95e', NULL, NULL, 17, NULL, '2ef5001329fe1307fe48', 1, 1766361600.4541645, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (22, 'live', 'pruned:21', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.5230315, 'confirmed', 1766361600.5319185, NULL, NULL, NULL, '12638b55713d4ffa1287e18f', NULL, NULL, 22, NULL, '2ef5001329fe1307fe48', 1, 1766361600.5261474, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (20, 'live', 'pruned:19', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.4929924, 'confirmed', 1766361600.5023515, NULL, NULL, NULL, '3a6309911504b8141831a6f9', NULL, NULL, 20, NULL, '2ef5001329fe1307fe48', 1, 1766361600.4963224, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (13, 'live', 'pruned:12', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.3966584, 'confirmed', 1766361600.4056344, NULL, NULL, NULL, '025a0c65cc48cb2c9eb56027', NULL, NULL, 13, NULL, '2ef5001329fe1307fe48', 1, 1766361600.3999364, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (1, 'live', 'pruned:0', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.1541924, 'confirmed', 1766361600.1794655, NULL, NULL, NULL, '109c27fcb3c2d5d0ef7fd528', NULL, NULL, 1, NULL, '2ef5001329fe1307fe48', 1, 1766361600.1618824, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (5, 'live', 'pruned:4', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.2592676, 'confirmed', 1766361600.2735944, NULL, NULL, NULL, 'fa5005905fd10777189e4c87', NULL, NULL, 5, NULL, '2ef5001329fe1307fe48', 1, 1766361600.2641366, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (18, 'live', 'pruned:17', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.4646904, 'confirmed', 1766361600.4734964, NULL, NULL, NULL, '8ac21f65a1810d4eb8997ec4', NULL, NULL, 18, NULL, '2ef5001329fe1307fe48', 1, 1766361600.4678295, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (2, 'live', 'pruned:1', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.1886914, 'confirmed', 1766361600.2058046, NULL, NULL, NULL, '57ed44f9a3fea6bb0178aadc', NULL, NULL, 2, NULL, '2ef5001329fe1307fe48', 1, 1766361600.1953936, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (16, 'live', 'pruned:15', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.4378445, 'confirmed', 1766361600.4461305, NULL, NULL, NULL, 'f9c2578ed860b5160cbe45a1', NULL, NULL, 16, NULL, '2ef5001329fe1307fe48', 1, 1766361600.4406686, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (23, 'live', 'pruned:22', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.5371416, 'confirmed', 1766361600.5462966, NULL, NULL, NULL, 'ec9e255bef7b423b71731374', NULL, NULL, 23, NULL, '2ef5001329fe1307fe48', 1, 1766361600.5403025, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (11, 'live', 'pruned:10', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.3650985, 'confirmed', 1766361600.3753734, NULL, NULL, NULL, '7b1e6ddddbbd96bb4aee6f64', NULL, NULL, 11, NULL, '2ef5001329fe1307fe48', 1, 1766361600.3687344, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (8, 'live', 'pruned:7', 'pay', 'room', '\xb0b02836cb477bb6064b3fe33b80722ca72ffdc46e0f973f1d52af496ce1512a', 1766361600.3172944, 'confirmed', 1766361600.3268204, NULL, NULL, NULL, 'ce1eb123b94746e75cea56d9', NULL, NULL, 8, NULL, '2ef5001329fe1307fe48', 1, 1766361600.3207805, NULL, 0, 0, NULL, 'confirmed');
INSERT INTO actlatch.actions VALUES (50, 'live', 'refund:small', 'refund', 'room', '\x501eef360e0d73944e4c0aea95892d82386aaefed2beb412b0e636450aff084a', 1767225600.265036, 'confirmed', 1767225600.2755423, NULL, NULL, NULL, '059785e06a57427f1c3a0156', NULL, NULL, 50, NULL, '2ef5001329fe1307fe48', 1, 1767225600.265036, NULL, 0, 4, '{"http_status":200}', NULL);
INSERT INTO actlatch.actions VALUES (37, 'live', 'confirmed', 'notify', 'room', '\xca87cc4a318d32cc29438e13b70f8bcecaf8afb89fb14d97d95fa6713b5f350e', 1767225600.0355182, 'confirmed', 1767225600.0435512, NULL, NULL, 'connected', 'affe841392f7af49590819ff', NULL, NULL, 37, NULL, '2ef5001329fe1307fe48', 1, 1767225600.037974, NULL, 0, 5, '{"key":"2569169b-6754-4193-ad83-b7809da53df4"}', NULL);
INSERT INTO actlatch.actions VALUES (56, 'live', 'claimed', 'notify', 'room', '\x4a1885ec4eb15f219d79419cd9eb667054882f0c493459a066fda9036fed0988', 1767225600.732114, 'claimed', 1767225600.732114, NULL, NULL, NULL, '4589a57eb41cb2fce08d22af', 1767225600.732114, 1767229201.732114, 59, NULL, '', 0, NULL, NULL, 0, 1, NULL, NULL);
INSERT INTO actlatch.actions VALUES (55, 'mock', 'mock', 'notify', 'room', '\x4a1885ec4eb15f219d79419cd9eb667054882f0c493459a066fda9036fed0988', 1767225600.467545, 'confirmed', 1767225600.486973, NULL, NULL, 'typed the text', '2cf82c2c3c4f2484eb23bd36', NULL, NULL, 57, NULL, '2ef5001329fe1307fe48', 1, 1767225600.474147, NULL, 0, 5, '{"mock":true}', NULL);
INSERT INTO actlatch.actions VALUES (57, 'live', 'submitted', 'notify', 'room', '\x4a1885ec4eb15f219d79419cd9eb667054882f0c493459a066fda9036fed0988', 1767225600.8458571, 'submitted', 1767225600.851695, NULL, NULL, 'connected', '5c4d30b452bf070534d7f7ac', 1767225600.851695, 1767229201.851695, 60, NULL, '2ef5001329fe1307fe48', 1, 1767225600.851695, NULL, 0, 4, NULL, NULL);
INSERT INTO actlatch.evidence VALUES (1, 37, 1767225600.0456622, 'receipt', 'read at noon', 'operator');
INSERT INTO actlatch.held_payloads VALUES (51, '{"amount": 50, "why": "held"}', 1);
INSERT INTO actlatch.held_payloads VALUES (52, '{"amount": 50, "why": "approved"}', 1);
INSERT INTO actlatch.history VALUES (36, 0, 1766361600.7168734, 'hold', 'requested', 'held', 'approval_required', '5e41df204141d24d955ef3ef', NULL, NULL);
INSERT INTO actlatch.history VALUES (36, 1, 1767225600.004636, 'expire', 'held', 'released', 'approval_expired', NULL, NULL, NULL);
INSERT INTO actlatch.history VALUES (37, 1, 1767225600.037974, 'recheck', 'claimed', 'rechecked', NULL, 'affe841392f7af49590819ff', NULL, NULL);
INSERT INTO actlatch.history VALUES (37, 2, 1767225600.037974, 'submit', 'rechecked', 'submitted', NULL, 'affe841392f7af49590819ff', NULL, NULL);
INSERT INTO actlatch.history VALUES (37, 4, 1767225600.0435512, 'confirm', 'submitted', 'confirmed', NULL, 'affe841392f7af49590819ff', NULL, NULL);
INSERT INTO actlatch.history VALUES (38, 0, 1767225600.055345, 'claim', 'requested', 'claimed', NULL, '49a62c1f773f9c4b250e5a66', NULL, NULL);
INSERT INTO actlatch.history VALUES (38, 3, 1767225600.0623202, 'mark', 'submitted', 'submitted', NULL, '49a62c1f773f9c4b250e5a66', NULL, 'connected');
INSERT INTO actlatch.history VALUES (39, 0, 1767225600.070157, 'claim', 'requested', 'claimed', NULL, '7b6763680cdec623e6a795cd', NULL, NULL);
INSERT INTO actlatch.history VALUES (39, 3, 1767225600.080825, 'mark', 'submitted', 'submitted', NULL, '7b6763680cdec623e6a795cd', NULL, 'connected');
INSERT INTO actlatch.history VALUES (40, 0, 1767225600.0887291, 'claim', 'requested', 'claimed', NULL, '0db9a353705a19f16c22711d', NULL, NULL);
INSERT INTO actlatch.history VALUES (40, 3, 1767225600.0963132, 'mark', 'submitted', 'submitted', NULL, '0db9a353705a19f16c22711d', NULL, 'connected');
INSERT INTO actlatch.history VALUES (41, 0, 1767225600.1069522, 'claim', 'requested', 'claimed', NULL, '7ec41e181985f3e3ae9715b4', NULL, NULL);
INSERT INTO actlatch.history VALUES (41, 3, 1767225600.1141171, 'mark', 'submitted', 'submitted', NULL, '7ec41e181985f3e3ae9715b4', NULL, 'connected');
INSERT INTO actlatch.history VALUES (42, 0, 1767225600.1222782, 'claim', 'requested', 'claimed', NULL, 'ea7688baa01ddb23b96f7f09', NULL, NULL);
INSERT INTO actlatch.history VALUES (42, 3, 1767225600.1300032, 'mark', 'submitted', 'submitted', NULL, 'ea7688baa01ddb23b96f7f09', NULL, 'connected');
INSERT INTO actlatch.history VALUES (43, 0, 1767225600.142074, 'claim', 'requested', 'claimed', NULL, 'a61d5e30e3748ab2f4278577', NULL, NULL);
INSERT INTO actlatch.history VALUES (43, 3, 1767225600.149152, 'mark', 'submitted', 'submitted', NULL, 'a61d5e30e3748ab2f4278577', NULL, 'connected');
INSERT INTO actlatch.history VALUES (44, 0, 1767225600.163258, 'claim', 'requested', 'claimed', NULL, 'a5ae5ccf037cf7a4d54897bd', NULL, NULL);
INSERT INTO actlatch.history VALUES (44, 3, 1767225600.1691542, 'mark', 'submitted', 'submitted', NULL, 'a5ae5ccf037cf7a4d54897bd', NULL, 'connected');
INSERT INTO actlatch.history VALUES (45, 0, 1767225600.180704, 'claim', 'requested', 'claimed', NULL, 'cdc15d938ea5b68b1144775b', NULL, NULL);
INSERT INTO actlatch.history VALUES (45, 3, 1767225600.1864662, 'mark', 'submitted', 'submitted', NULL, 'cdc15d938ea5b68b1144775b', NULL, 'connected');
INSERT INTO actlatch.history VALUES (46, 0, 1767225600.197822, 'claim', 'requested', 'claimed', NULL, '41c8f600db7b6e7f6b6637ca', NULL, NULL);
INSERT INTO actlatch.history VALUES (46, 3, 1767225600.20563, 'mark', 'submitted', 'submitted', NULL, '41c8f600db7b6e7f6b6637ca', NULL, 'connected');
INSERT INTO actlatch.history VALUES (47, 0, 1767225600.2146661, 'claim', 'requested', 'claimed', NULL, '17887f289f68583e3fcbd47c', NULL, NULL);
INSERT INTO actlatch.history VALUES (47, 3, 1767225600.2231352, 'mark', 'submitted', 'submitted', NULL, '17887f289f68583e3fcbd47c', NULL, 'connected');
INSERT INTO actlatch.history VALUES (48, 0, 1767225600.23181, 'claim', 'requested', 'claimed', NULL, '263bece9dbbbcdfe044d1af2', NULL, NULL);
INSERT INTO actlatch.history VALUES (48, 3, 1767225600.240096, 'mark', 'submitted', 'submitted', NULL, '263bece9dbbbcdfe044d1af2', NULL, 'connected');
INSERT INTO actlatch.history VALUES (49, 0, 1767225600.2481751, 'claim', 'requested', 'claimed', NULL, '62e9636d2a62e55453a99b33', NULL, NULL);
INSERT INTO actlatch.history VALUES (49, 3, 1767225600.2564032, 'mark', 'submitted', 'submitted', NULL, '62e9636d2a62e55453a99b33', NULL, 'connected');
INSERT INTO actlatch.history VALUES (50, 3, 1767225600.2755423, 'confirm', 'submitted', 'confirmed', NULL, '059785e06a57427f1c3a0156', NULL, NULL);
INSERT INTO actlatch.history VALUES (51, 0, 1767225600.278633, 'hold', 'requested', 'held', 'approval_required', '9ae54ef95b3fd732758a274d', NULL, NULL);
INSERT INTO actlatch.history VALUES (52, 0, 1767225600.2825363, 'hold', 'requested', 'held', 'approval_required', 'de373a45b947e609b284b7a0', NULL, NULL);
INSERT INTO actlatch.history VALUES (53, 0, 1767225600.285993, 'hold', 'requested', 'held', 'approval_required', '3b6b0b56bd11464196fc8924', NULL, NULL);
INSERT INTO actlatch.history VALUES (52, 1, 1767225600.2900982, 'approve', 'held', 'released', 'approved', NULL, 'operator', 'fine');
INSERT INTO actlatch.history VALUES (53, 1, 1767225600.293785, 'reject', 'held', 'failed', 'rejected', NULL, 'operator', 'not owed');
INSERT INTO actlatch.history VALUES (54, 0, 1767225600.2980862, 'claim', 'requested', 'claimed', NULL, '8d2362b7d4c05cd6a0740bdd', NULL, NULL);
INSERT INTO actlatch.history VALUES (54, 1, 1767225600.2980862, 'recheck', 'claimed', 'rechecked', NULL, '8d2362b7d4c05cd6a0740bdd', NULL, NULL);
INSERT INTO actlatch.history VALUES (54, 2, 1767225600.2980862, 'submit', 'rechecked', 'submitted', NULL, '8d2362b7d4c05cd6a0740bdd', NULL, NULL);
INSERT INTO actlatch.history VALUES (37, 0, 1767225600.0355182, 'claim', 'requested', 'claimed', NULL, 'affe841392f7af49590819ff', NULL, NULL);
INSERT INTO actlatch.history VALUES (37, 3, 1767225600.0413733, 'mark', 'submitted', 'submitted', NULL, 'affe841392f7af49590819ff', NULL, 'connected');
INSERT INTO actlatch.history VALUES (38, 1, 1767225600.0579581, 'recheck', 'claimed', 'rechecked', NULL, '49a62c1f773f9c4b250e5a66', NULL, NULL);
INSERT INTO actlatch.history VALUES (38, 2, 1767225600.0579581, 'submit', 'rechecked', 'submitted', NULL, '49a62c1f773f9c4b250e5a66', NULL, NULL);
INSERT INTO actlatch.history VALUES (38, 4, 1767225600.064799, 'confirm', 'submitted', 'confirmed', NULL, '49a62c1f773f9c4b250e5a66', NULL, NULL);
INSERT INTO actlatch.history VALUES (39, 1, 1767225600.076193, 'recheck', 'claimed', 'rechecked', NULL, '7b6763680cdec623e6a795cd', NULL, NULL);
INSERT INTO actlatch.history VALUES (39, 2, 1767225600.076193, 'submit', 'rechecked', 'submitted', NULL, '7b6763680cdec623e6a795cd', NULL, NULL);
INSERT INTO actlatch.history VALUES (39, 4, 1767225600.0833762, 'fail', 'submitted', 'failed', 'refused', '7b6763680cdec623e6a795cd', NULL, 'no');
INSERT INTO actlatch.history VALUES (40, 1, 1767225600.0914042, 'recheck', 'claimed', 'rechecked', NULL, '0db9a353705a19f16c22711d', NULL, NULL);
INSERT INTO actlatch.history VALUES (40, 2, 1767225600.0914042, 'submit', 'rechecked', 'submitted', NULL, '0db9a353705a19f16c22711d', NULL, NULL);
INSERT INTO actlatch.history VALUES (40, 4, 1767225600.0989702, 'release', 'submitted', 'released', 'not_sent', '0db9a353705a19f16c22711d', NULL, 'down');
INSERT INTO actlatch.history VALUES (41, 1, 1767225600.1096733, 'recheck', 'claimed', 'rechecked', NULL, '7ec41e181985f3e3ae9715b4', NULL, NULL);
INSERT INTO actlatch.history VALUES (41, 2, 1767225600.1096733, 'submit', 'rechecked', 'submitted', NULL, '7ec41e181985f3e3ae9715b4', NULL, NULL);
INSERT INTO actlatch.history VALUES (41, 4, 1767225600.1169362, 'doubt', 'submitted', 'unknown', 'unknown_after_error', '7ec41e181985f3e3ae9715b4', NULL, 'OSError at write_stores.py:64 in submit');
INSERT INTO actlatch.history VALUES (42, 1, 1767225600.1253471, 'recheck', 'claimed', 'rechecked', NULL, 'ea7688baa01ddb23b96f7f09', NULL, NULL);
INSERT INTO actlatch.history VALUES (42, 2, 1767225600.1253471, 'submit', 'rechecked', 'submitted', NULL, 'ea7688baa01ddb23b96f7f09', NULL, NULL);
INSERT INTO actlatch.history VALUES (42, 4, 1767225600.1325421, 'fail', 'submitted', 'failed', 'refused', 'ea7688baa01ddb23b96f7f09', NULL, 'no');
INSERT INTO actlatch.history VALUES (42, 5, 1767225600.1369522, 'reopen', 'failed', 'released', 'reopened', NULL, 'operator', 'mended');
INSERT INTO actlatch.history VALUES (43, 1, 1767225600.1445422, 'recheck', 'claimed', 'rechecked', NULL, 'a61d5e30e3748ab2f4278577', NULL, NULL);
INSERT INTO actlatch.history VALUES (43, 2, 1767225600.1445422, 'submit', 'rechecked', 'submitted', NULL, 'a61d5e30e3748ab2f4278577', NULL, NULL);
INSERT INTO actlatch.history VALUES (43, 4, 1767225600.1520681, 'doubt', 'submitted', 'unknown', 'unknown_after_error', 'a61d5e30e3748ab2f4278577', NULL, 'OSError at write_stores.py:64 in submit');
INSERT INTO actlatch.history VALUES (43, 5, 1767225600.1566901, 'resolve', 'unknown', 'released', 'resolved_safe', NULL, 'operator', 'looked');
INSERT INTO actlatch.history VALUES (44, 1, 1767225600.1655111, 'recheck', 'claimed', 'rechecked', NULL, 'a5ae5ccf037cf7a4d54897bd', NULL, NULL);
INSERT INTO actlatch.history VALUES (44, 2, 1767225600.1655111, 'submit', 'rechecked', 'submitted', NULL, 'a5ae5ccf037cf7a4d54897bd', NULL, NULL);
INSERT INTO actlatch.history VALUES (44, 4, 1767225600.171811, 'doubt', 'submitted', 'unknown', 'unknown_after_error', 'a5ae5ccf037cf7a4d54897bd', NULL, 'OSError at write_stores.py:64 in submit');
INSERT INTO actlatch.history VALUES (44, 5, 1767225600.17634, 'resolve', 'unknown', 'confirmed', 'resolved_complete', NULL, 'operator', 'looked');
INSERT INTO actlatch.history VALUES (45, 1, 1767225600.1830652, 'recheck', 'claimed', 'rechecked', NULL, 'cdc15d938ea5b68b1144775b', NULL, NULL);
INSERT INTO actlatch.history VALUES (45, 2, 1767225600.1830652, 'submit', 'rechecked', 'submitted', NULL, 'cdc15d938ea5b68b1144775b', NULL, NULL);
INSERT INTO actlatch.history VALUES (45, 4, 1767225600.188795, 'doubt', 'submitted', 'unknown', 'unknown_after_error', 'cdc15d938ea5b68b1144775b', NULL, 'OSError at write_stores.py:64 in submit');
INSERT INTO actlatch.history VALUES (45, 5, 1767225600.1924202, 'resolve', 'unknown', 'failed', 'resolved_failed', NULL, 'operator', 'looked');
INSERT INTO actlatch.history VALUES (46, 1, 1767225600.2012641, 'recheck', 'claimed', 'rechecked', NULL, '41c8f600db7b6e7f6b6637ca', NULL, NULL);
INSERT INTO actlatch.history VALUES (46, 2, 1767225600.2012641, 'submit', 'rechecked', 'submitted', NULL, '41c8f600db7b6e7f6b6637ca', NULL, NULL);
INSERT INTO actlatch.history VALUES (46, 4, 1767225600.208033, 'doubt', 'submitted', 'unknown', 'unknown_after_error', '41c8f600db7b6e7f6b6637ca', NULL, 'OSError at write_stores.py:64 in submit');
INSERT INTO actlatch.history VALUES (47, 1, 1767225600.218321, 'recheck', 'claimed', 'rechecked', NULL, '17887f289f68583e3fcbd47c', NULL, NULL);
INSERT INTO actlatch.history VALUES (47, 2, 1767225600.218321, 'submit', 'rechecked', 'submitted', NULL, '17887f289f68583e3fcbd47c', NULL, NULL);
INSERT INTO actlatch.history VALUES (47, 4, 1767225600.225531, 'confirm', 'submitted', 'confirmed', NULL, '17887f289f68583e3fcbd47c', NULL, NULL);
INSERT INTO actlatch.history VALUES (48, 1, 1767225600.2353601, 'recheck', 'claimed', 'rechecked', NULL, '263bece9dbbbcdfe044d1af2', NULL, NULL);
INSERT INTO actlatch.history VALUES (48, 2, 1767225600.2353601, 'submit', 'rechecked', 'submitted', NULL, '263bece9dbbbcdfe044d1af2', NULL, NULL);
INSERT INTO actlatch.history VALUES (48, 4, 1767225600.2423882, 'confirm', 'submitted', 'confirmed', NULL, '263bece9dbbbcdfe044d1af2', NULL, NULL);
INSERT INTO actlatch.history VALUES (49, 1, 1767225600.2515402, 'recheck', 'claimed', 'rechecked', NULL, '62e9636d2a62e55453a99b33', NULL, NULL);
INSERT INTO actlatch.history VALUES (49, 2, 1767225600.2515402, 'submit', 'rechecked', 'submitted', NULL, '62e9636d2a62e55453a99b33', NULL, NULL);
INSERT INTO actlatch.history VALUES (49, 4, 1767225600.258537, 'release', 'submitted', 'released', 'not_sent', '62e9636d2a62e55453a99b33', NULL, 'down');
INSERT INTO actlatch.history VALUES (50, 0, 1767225600.265036, 'claim', 'requested', 'claimed', NULL, '059785e06a57427f1c3a0156', NULL, NULL);
INSERT INTO actlatch.history VALUES (50, 1, 1767225600.265036, 'recheck', 'claimed', 'rechecked', NULL, '059785e06a57427f1c3a0156', NULL, NULL);
INSERT INTO actlatch.history VALUES (50, 2, 1767225600.265036, 'submit', 'rechecked', 'submitted', NULL, '059785e06a57427f1c3a0156', NULL, NULL);
INSERT INTO actlatch.history VALUES (54, 3, 1767225600.3024762, 'confirm', 'submitted', 'confirmed', NULL, '8d2362b7d4c05cd6a0740bdd', NULL, NULL);
INSERT INTO actlatch.history VALUES (55, 0, 1767225600.467545, 'claim', 'requested', 'claimed', NULL, '2cf82c2c3c4f2484eb23bd36', NULL, NULL);
INSERT INTO actlatch.history VALUES (55, 1, 1767225600.474147, 'recheck', 'claimed', 'rechecked', NULL, '2cf82c2c3c4f2484eb23bd36', NULL, NULL);
INSERT INTO actlatch.history VALUES (55, 2, 1767225600.474147, 'submit', 'rechecked', 'submitted', NULL, '2cf82c2c3c4f2484eb23bd36', NULL, NULL);
INSERT INTO actlatch.history VALUES (55, 3, 1767225600.4824562, 'mark', 'submitted', 'submitted', NULL, '2cf82c2c3c4f2484eb23bd36', NULL, 'typed the text');
INSERT INTO actlatch.history VALUES (55, 4, 1767225600.486973, 'confirm', 'submitted', 'confirmed', NULL, '2cf82c2c3c4f2484eb23bd36', NULL, NULL);
INSERT INTO actlatch.history VALUES (56, 0, 1767225600.732114, 'claim', 'requested', 'claimed', NULL, '4589a57eb41cb2fce08d22af', NULL, NULL);
INSERT INTO actlatch.history VALUES (57, 0, 1767225600.8458571, 'claim', 'requested', 'claimed', NULL, '5c4d30b452bf070534d7f7ac', NULL, NULL);
INSERT INTO actlatch.history VALUES (57, 1, 1767225600.851695, 'recheck', 'claimed', 'rechecked', NULL, '5c4d30b452bf070534d7f7ac', NULL, NULL);
INSERT INTO actlatch.history VALUES (57, 2, 1767225600.851695, 'submit', 'rechecked', 'submitted', NULL, '5c4d30b452bf070534d7f7ac', NULL, NULL);
INSERT INTO actlatch.history VALUES (57, 3, 1767225600.8584912, 'mark', 'submitted', 'submitted', NULL, '5c4d30b452bf070534d7f7ac', NULL, 'connected');
INSERT INTO actlatch.ledger VALUES (37, 'affe841392f7af49590819ff', 1767225600.0329115, 'confirmed', 'notify', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{"z":28,"text":8,"a":2}', '{}', 1767225600.0435512, 'ppppppppppppppp', 'confirmed', NULL, NULL, 0, 1, 'confirmed');
INSERT INTO actlatch.ledger VALUES (50, '059785e06a57427f1c3a0156', 1767225600.263417, 'refund:small', 'refund', 'http', 'room', 'live', 'a9523df1a75631c8', '{"amount":1}', NULL, 1767225600.2755423, 'ppppppppppssssp', 'confirmed', NULL, NULL, 0, 1, 'confirmed');
INSERT INTO actlatch.ledger VALUES (56, '7ddb1a5b4757ce1bad25dbcd', 1767225600.3226273, 'denied', 'paused', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{}', NULL, 1767225600.3258102, 'pfpppppppsssssp', 'denied', 'capability_disabled', NULL, 0, 0, 'none');
INSERT INTO actlatch.ledger VALUES (36, '5e41df204141d24d955ef3ef', 1766361600.715268, 'expired', 'refund', 'http', 'room', 'live', 'a9523df1a75631c8', '{"amount":2}', NULL, 1766361600.7168734, 'ppppppppppssssf', 'held', 'approval_required', NULL, 0, 0, 'none');
INSERT INTO actlatch.ledger VALUES (38, '49a62c1f773f9c4b250e5a66', 1767225600.0522773, 'confirmed:007 É x', 'notify', 'Destination', 'Room é', 'live', 'a9523df1a75631c8', '{"amount":5}', '{"amount":"12.50"}', 1767225600.064799, 'ppppppppppppppp', 'confirmed', NULL, NULL, 0, 1, 'confirmed');
INSERT INTO actlatch.ledger VALUES (48, '263bece9dbbbcdfe044d1af2', 1767225600.227283, 'counted:y', 'counted', 'Destination', 'y', 'live', 'a9523df1a75631c8', '{}', NULL, 1767225600.2423882, 'ppppppppppppppp', 'confirmed', NULL, NULL, 0, 1, 'confirmed');
INSERT INTO actlatch.ledger VALUES (39, '7b6763680cdec623e6a795cd', 1767225600.0671167, 'failed', 'notify', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{"text":6}', '{}', 1767225600.0833762, 'ppppppppppppppp', 'failed', 'refused', 'no', 0, 1, 'none');
INSERT INTO actlatch.ledger VALUES (40, '0db9a353705a19f16c22711d', 1767225600.0856209, 'released', 'notify', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{"text":8}', '{}', 1767225600.0989702, 'ppppppppppppppp', 'released', 'not_sent', 'down', 0, 1, 'none');
INSERT INTO actlatch.ledger VALUES (41, '7ec41e181985f3e3ae9715b4', 1767225600.1037116, 'unknown', 'notify', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{"text":7}', '{}', 1767225600.1169362, 'ppppppppppppppp', 'unknown', 'unknown_after_error', 'OSError at write_stores.py:64 in submit', 0, 1, 'possible');
INSERT INTO actlatch.ledger VALUES (49, '62e9636d2a62e55453a99b33', 1767225600.244167, 'released:pay', 'pay', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{"amount":2}', NULL, 1767225600.258537, 'ppppppppppppppp', 'released', 'not_sent', 'down', 0, 1, 'none');
INSERT INTO actlatch.ledger VALUES (42, 'ea7688baa01ddb23b96f7f09', 1767225600.1193554, 'failed:reopened', 'notify', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{"text":15}', '{}', 1767225600.1325421, 'ppppppppppppppp', 'failed', 'refused', 'no', 0, 1, 'none');
INSERT INTO actlatch.ledger VALUES (51, '9ae54ef95b3fd732758a274d', 1767225600.2770581, 'held', 'refund', 'http', 'room', 'live', 'a9523df1a75631c8', '{"amount":2,"why":4}', NULL, 1767225600.278633, 'ppppppppppssssf', 'held', 'approval_required', NULL, 0, 0, 'none');
INSERT INTO actlatch.ledger VALUES (43, 'a61d5e30e3748ab2f4278577', 1767225600.1391525, 'unknown:safe', 'notify', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{}', '{}', 1767225600.1520681, 'ppppppppppppppp', 'unknown', 'unknown_after_error', 'OSError at write_stores.py:64 in submit', 0, 1, 'possible');
INSERT INTO actlatch.ledger VALUES (52, 'de373a45b947e609b284b7a0', 1767225600.281001, 'approved', 'refund', 'http', 'room', 'live', 'a9523df1a75631c8', '{"amount":2,"why":8}', NULL, 1767225600.2825363, 'ppppppppppssssf', 'held', 'approval_required', NULL, 0, 0, 'none');
INSERT INTO actlatch.ledger VALUES (44, 'a5ae5ccf037cf7a4d54897bd', 1767225600.1607752, 'unknown:complete', 'notify', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{}', '{}', 1767225600.171811, 'ppppppppppppppp', 'unknown', 'unknown_after_error', 'OSError at write_stores.py:64 in submit', 0, 1, 'possible');
INSERT INTO actlatch.ledger VALUES (53, '3b6b0b56bd11464196fc8924', 1767225600.2845557, 'rejected', 'refund', 'http', 'room', 'live', 'a9523df1a75631c8', '{"amount":2,"why":8}', NULL, 1767225600.285993, 'ppppppppppssssf', 'held', 'approval_required', NULL, 0, 0, 'none');
INSERT INTO actlatch.ledger VALUES (45, 'cdc15d938ea5b68b1144775b', 1767225600.1783447, 'unknown:failed', 'notify', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{}', '{}', 1767225600.188795, 'ppppppppppppppp', 'unknown', 'unknown_after_error', 'OSError at write_stores.py:64 in submit', 0, 1, 'possible');
INSERT INTO actlatch.ledger VALUES (46, '41c8f600db7b6e7f6b6637ca', 1767225600.194288, 'unknown:careful', 'careful', 'Destination', 'doubtful', 'live', 'a9523df1a75631c8', '{}', NULL, 1767225600.208033, 'ppppppppppppppp', 'unknown', 'unknown_after_error', 'OSError at write_stores.py:64 in submit', 0, 1, 'possible');
INSERT INTO actlatch.ledger VALUES (54, '8d2362b7d4c05cd6a0740bdd', 1767225600.2965155, 'invoice:7', 'invoice', 'write.<locals>.send_invoice', 'customer-1', 'live', 'a9523df1a75631c8', '{"number":1,"customer":10,"total":5,"lines":9,"urgent":5}', NULL, 1767225600.3024762, 'ppppppppppssssp', 'confirmed', NULL, NULL, 0, 1, 'confirmed');
INSERT INTO actlatch.ledger VALUES (47, '17887f289f68583e3fcbd47c', 1767225600.2099102, 'counted:x', 'counted', 'Destination', 'x', 'live', 'a9523df1a75631c8', '{}', NULL, 1767225600.225531, 'ppppppppppppppp', 'confirmed', NULL, NULL, 0, 1, 'confirmed');
INSERT INTO actlatch.ledger VALUES (55, 'efd4708d495623e277e3c6f6', 1767225600.303876, 'poll', 'inbox', 'mock', '*', 'live', 'a9523df1a75631c8', '{}', NULL, 1767225600.308593, 'spspsssssssssss', 'confirmed', NULL, NULL, 0, 1, 'none');
INSERT INTO actlatch.ledger VALUES (57, '2cf82c2c3c4f2484eb23bd36', 1767225600.4013011, 'mock', 'notify', 'mock', 'room', 'mock', 'a9523df1a75631c8', '{}', '{}', 1767225600.486973, 'ppppppppppppppp', 'confirmed', NULL, NULL, 0, 1, 'confirmed');
INSERT INTO actlatch.ledger VALUES (58, 'e025fc47acc482d41ffe2027', 1767225600.5398452, 'dry-run', 'notify', 'Destination', 'room', 'dry-run', 'a9523df1a75631c8', '{}', '{}', 1767225600.581967, 'ppppppppppssssp', 'previewed', NULL, NULL, 0, 0, 'none');
INSERT INTO actlatch.ledger VALUES (59, '4589a57eb41cb2fce08d22af', 1767225600.6871638, 'claimed', 'notify', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{}', '{}', NULL, 'ppppppppppppppp', 'claimed', NULL, NULL, 0, 0, 'none');
INSERT INTO actlatch.ledger VALUES (60, '5c4d30b452bf070534d7f7ac', 1767225600.8010898, 'submitted', 'notify', 'Destination', 'room', 'live', 'a9523df1a75631c8', '{}', '{}', NULL, 'ppppppppppppppp', 'submitted', NULL, NULL, 0, 1, 'possible');
INSERT INTO actlatch.meta VALUES ('key', 'd6153951d06cbaa8832c109ea38c9a6edde9dea804b6d565459a7bf0605c5d2e');
INSERT INTO actlatch.meta VALUES ('version', '2');
INSERT INTO actlatch.pauses VALUES (1, '', 'lifted', 'operator', 1767225600.314244, 'operator', 1767225600.318212);
INSERT INTO actlatch.pauses VALUES (2, 'paused', 'stocktaking', 'operator', 1767225600.320646, NULL, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.1618824, 1, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.1618824, 1, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.1953936, 2, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.1953936, 2, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.2189834, 3, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.2189834, 3, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.2415805, 4, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.2415805, 4, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.2641366, 5, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.2641366, 5, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.2854295, 6, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.2854295, 6, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.3051054, 7, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.3051054, 7, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.3207805, 8, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.3207805, 8, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.3364074, 9, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.3364074, 9, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.3528714, 10, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.3528714, 10, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.3687344, 11, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.3687344, 11, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.3849564, 12, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.3849564, 12, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.3999364, 13, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.3999364, 13, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.4136324, 14, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.4136324, 14, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.4278624, 15, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.4278624, 15, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.4406686, 16, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.4406686, 16, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.4541645, 17, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.4541645, 17, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.4678295, 18, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.4678295, 18, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.4819984, 19, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.4819984, 19, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.4963224, 20, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.4963224, 20, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.5124454, 21, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.5124454, 21, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.5261474, 22, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.5261474, 22, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.5403025, 23, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.5403025, 23, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.5544724, 24, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.5544724, 24, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.5689604, 25, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.5689604, 25, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.5823076, 26, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.5823076, 26, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.5957835, 27, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.5957835, 27, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.6097214, 28, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.6097214, 28, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.6250114, 29, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.6250114, 29, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.6389084, 30, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.6389084, 30, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.6524725, 31, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.6524725, 31, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.6652625, 32, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.6652625, 32, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.6782324, 33, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.6782324, 33, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1766361600.6933544, 34, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1766361600.6933544, 34, 1, 1, '{"amount": "2.10"}');
INSERT INTO actlatch.usage VALUES ('live', 'notify', '', 1766361600.7078865, 35, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '2ef5001329fe1307fe48', 1766361600.7078865, 35, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '', 1767225600.037974, 37, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '2ef5001329fe1307fe48', 1767225600.037974, 37, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '', 1767225600.0579581, 38, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', 'f09d94505d36d6ca44b2', 1767225600.0579581, 38, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '', 1767225600.076193, 39, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '2ef5001329fe1307fe48', 1767225600.076193, 39, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '', 1767225600.0914042, 40, 1, 0, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '2ef5001329fe1307fe48', 1767225600.0914042, 40, 1, 0, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '', 1767225600.1096733, 41, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '2ef5001329fe1307fe48', 1767225600.1096733, 41, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '', 1767225600.1253471, 42, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '2ef5001329fe1307fe48', 1767225600.1253471, 42, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '', 1767225600.1445422, 43, 1, 0, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '2ef5001329fe1307fe48', 1767225600.1445422, 43, 1, 0, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '', 1767225600.1655111, 44, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '2ef5001329fe1307fe48', 1767225600.1655111, 44, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '', 1767225600.1830652, 45, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '2ef5001329fe1307fe48', 1767225600.1830652, 45, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'careful', '', 1767225600.2012641, 46, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'careful', 'bf008c86c659ddb81aad', 1767225600.2012641, 46, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'counted', '', 1767225600.218321, 47, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'counted', '12d84d980c0aab0b36b8', 1767225600.218321, 47, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'counted', '', 1767225600.2353601, 48, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'counted', '88b36f8bb118af1639a3', 1767225600.2353601, 48, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'pay', '', 1767225600.2515402, 49, 1, 0, '{"amount": "20"}');
INSERT INTO actlatch.usage VALUES ('live', 'pay', '2ef5001329fe1307fe48', 1767225600.2515402, 49, 1, 0, '{"amount": "20"}');
INSERT INTO actlatch.usage VALUES ('live', 'refund', '', 1767225600.265036, 50, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'refund', '2ef5001329fe1307fe48', 1767225600.265036, 50, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'invoice', '', 1767225600.2980862, 54, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'invoice', 'a22d1dc2bef2e1523e35', 1767225600.2980862, 54, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('mock', 'notify', '', 1767225600.474147, 55, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('mock', 'notify', '2ef5001329fe1307fe48', 1767225600.474147, 55, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '', 1767225600.851695, 57, 1, 1, NULL);
INSERT INTO actlatch.usage VALUES ('live', 'notify', '2ef5001329fe1307fe48', 1767225600.851695, 57, 1, 1, NULL);
INSERT INTO actlatch.windows VALUES ('live', 'pay', '', 2592000, 'amount', 1763769600.6885724, '71.40');
ALTER TABLE ONLY actlatch.acknowledgements
    ADD CONSTRAINT acknowledgements_pkey PRIMARY KEY (mode, operation, event);
ALTER TABLE ONLY actlatch.actions
    ADD CONSTRAINT actions_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY actlatch.evidence
    ADD CONSTRAINT evidence_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY actlatch.held_payloads
    ADD CONSTRAINT held_payloads_pkey PRIMARY KEY (action);
ALTER TABLE ONLY actlatch.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (action, n);
ALTER TABLE ONLY actlatch.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY actlatch.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (name);
ALTER TABLE ONLY actlatch.pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY actlatch.usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (space, operation, scope, at, action, submission);
ALTER TABLE ONLY actlatch.windows
    ADD CONSTRAINT windows_pkey PRIMARY KEY (space, operation, scope, per, field);
CREATE UNIQUE INDEX actions_by_id ON actlatch.actions USING btree (space, id);
CREATE INDEX actions_unconfirmed ON actlatch.actions USING btree (space, state) WHERE (state <> 'confirmed'::text);
CREATE INDEX evidence_by_action ON actlatch.evidence USING btree (action);
CREATE INDEX pauses_in_force ON actlatch.pauses USING btree (operation) WHERE (lifted_at IS NULL);
