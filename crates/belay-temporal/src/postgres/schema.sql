-- Every change is one call of one function, so no lock is ever held while a client thinks.
-- A worker that freezes cannot keep another from taking over.

CREATE SCHEMA belay;
CREATE TABLE belay.version AS SELECT 1 AS number;

-- The journal.

-- One sequence for all pods, so the owner of a removed pod cannot write to a new one of its name.
CREATE SEQUENCE belay.epochs;

CREATE TABLE belay.pods (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    epoch bigint NOT NULL DEFAULT nextval('belay.epochs'),
    last_seq bigint NOT NULL DEFAULT 0,
    last_letter bigint NOT NULL DEFAULT 0,
    summary text NOT NULL DEFAULT '',
    created_ms bigint NOT NULL DEFAULT extract(epoch FROM now()) * 1000,
    updated_ms bigint NOT NULL DEFAULT extract(epoch FROM now()) * 1000
) WITH (fillfactor = 70);

CREATE TABLE belay.entries (
    pod bigint REFERENCES belay.pods ON DELETE CASCADE,
    seq bigint,
    time_ms bigint NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (pod, seq)
);

CREATE TABLE belay.mail (
    pod bigint REFERENCES belay.pods ON DELETE CASCADE,
    seq bigint,
    time_ms bigint NOT NULL DEFAULT extract(epoch FROM now()) * 1000,
    body text NOT NULL,
    PRIMARY KEY (pod, seq)
);

CREATE FUNCTION belay.claim(_pod text) RETURNS bigint LANGUAGE sql AS $$
    INSERT INTO belay.pods (name) VALUES (_pod)
    ON CONFLICT (name) DO UPDATE SET epoch = excluded.epoch RETURNING epoch
$$;

-- False if the epoch is stale, or for a late copy of a batch that later ones have overtaken.
CREATE FUNCTION belay.append(
    _pod text, _epoch bigint, _seqs bigint[], _times bigint[], _bodies text[],
    _summary text, _mail_taken bigint
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _id bigint;
    _last int := cardinality(_seqs);
BEGIN
    UPDATE belay.pods SET last_seq = _seqs[_last], updated_ms = _times[_last], summary = _summary
    WHERE name = _pod AND epoch = _epoch AND last_seq <= _seqs[_last] RETURNING id INTO _id;
    IF NOT FOUND THEN RETURN false; END IF;
    INSERT INTO belay.entries SELECT _id, * FROM unnest(_seqs, _times, _bodies)
    ON CONFLICT (pod, seq) DO UPDATE SET time_ms = excluded.time_ms, body = excluded.body;
    DELETE FROM belay.mail WHERE pod = _id AND seq <= _mail_taken;
    RETURN true;
END $$;

-- The cluster. A root pod and its descendants are a tree, which one worker hosts.

CREATE TABLE belay.trees (
    root text COLLATE "C" PRIMARY KEY,
    stopped boolean NOT NULL DEFAULT true,
    -- When Temporal started the latest activity that got here, in microseconds.
    attempt bigint NOT NULL DEFAULT 0,
    -- The channel of that activity's worker, until it lets go. If it is set, Temporal has an
    -- activity running or is about to retry one, so an order needs no signal.
    host text
);

-- Methods on their way to pods, and replies on their way back.
CREATE TABLE belay.orders (
    -- Drawn under the tree's lock, so a tree's orders become visible in this order.
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Chosen by the sender, so that sending can be repeated.
    token text NOT NULL UNIQUE,
    root text COLLATE "C" NOT NULL,
    pod text NOT NULL,
    sender text NOT NULL,
    body text,
    reply text,
    answered timestamptz
);
CREATE INDEX ON belay.orders (root, id) WHERE answered IS NULL;
CREATE INDEX ON belay.orders (answered) WHERE answered IS NOT NULL;

-- Who wants a pod's events. Each renews its row, so a crash of the server may lose them all.
CREATE UNLOGGED TABLE belay.watchers (
    root text COLLATE "C",
    pod text COLLATE "C",
    channel text,
    until timestamptz NOT NULL,
    PRIMARY KEY (root, pod, channel)
);

CREATE FUNCTION belay.ring(_channel text, _topic text, _news text DEFAULT '') RETURNS void
LANGUAGE sql STRICT AS $$ SELECT pg_notify(_channel, _topic || E'\n' || _news) $$;

-- `verdict` is `hosted`, `asleep`, `stopped` or `full`. With the last two nothing was stored.
CREATE FUNCTION belay.send(
    _root text, _pod text, _token text, _sender text, _body text, _starts boolean, _room bigint,
    OUT verdict text, OUT attempt bigint
) LANGUAGE plpgsql AS $$
DECLARE
    _tree belay.trees;
BEGIN
    INSERT INTO belay.trees (root) SELECT _root WHERE _starts ON CONFLICT DO NOTHING;
    SELECT * INTO _tree FROM belay.trees WHERE root = _root FOR UPDATE;
    verdict := CASE WHEN _tree.host IS NULL THEN 'asleep' ELSE 'hosted' END;
    IF EXISTS (SELECT FROM belay.orders WHERE token = _token) THEN
        attempt := -1;
    ELSIF _tree.root IS NULL OR _tree.stopped AND NOT _starts THEN
        verdict := 'stopped';
    ELSIF _room <= (SELECT count(*) FROM belay.orders WHERE root = _root AND answered IS NULL) THEN
        verdict := 'full';
    ELSE
        INSERT INTO belay.orders (token, root, pod, sender, body)
        VALUES (_token, _root, _pod, _sender, _body);
        PERFORM belay.ring(_tree.host, 'tree ' || _root);
        attempt := _tree.attempt;
    END IF;
END $$;

-- True if no worker can have seen the order: none has had the tree since `_attempt`.
CREATE FUNCTION belay.take_back(_root text, _token text, _attempt bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM belay.trees WHERE root = _root AND attempt = _attempt AND host IS NULL FOR UPDATE;
    IF FOUND THEN DELETE FROM belay.orders WHERE token = _token; END IF;
    RETURN FOUND;
END $$;

-- `yours`, `stopped`, or `late` for an activity that a later one has overtaken.
CREATE FUNCTION belay.take(_root text, _attempt bigint, _host text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    _tree belay.trees;
BEGIN
    SELECT * INTO _tree FROM belay.trees WHERE root = _root FOR UPDATE;
    IF NOT FOUND OR _tree.stopped
        AND NOT EXISTS (SELECT FROM belay.orders WHERE root = _root AND answered IS NULL)
    THEN RETURN 'stopped'; END IF;
    IF _tree.attempt > _attempt THEN RETURN 'late'; END IF;
    UPDATE belay.trees SET attempt = _attempt, host = _host, stopped = false WHERE root = _root;
    -- The whole tree is fenced at once, not each pod when it is reopened. `0` follows `/`.
    UPDATE belay.pods SET epoch = DEFAULT
    WHERE name = _root OR name > _root || '/' AND name < _root || '0';
    PERFORM belay.ring(_tree.host, 'tree ' || _root);
    RETURN 'yours';
END $$;

-- Answers one order, or with a null `_id` all. Replies are kept ten minutes for their senders.
CREATE FUNCTION belay.answer(_root text, _attempt bigint, _id bigint, _reply text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _order record;
BEGIN
    PERFORM FROM belay.trees WHERE root = _root AND attempt = _attempt FOR SHARE;
    IF NOT FOUND THEN RETURN; END IF;
    FOR _order IN
        UPDATE belay.orders SET body = NULL, reply = _reply, answered = now()
        WHERE root = _root AND answered IS NULL AND id = coalesce(_id, id) RETURNING sender, token
    LOOP
        PERFORM belay.ring(_order.sender, 'order ' || _order.token);
    END LOOP;
    DELETE FROM belay.orders WHERE id = ANY (ARRAY(
        SELECT id FROM belay.orders WHERE answered < now() - interval '10 minutes'
        ORDER BY answered LIMIT 16 FOR UPDATE SKIP LOCKED
    ));
END $$;

-- With a `_refusal` the tree stops, and that answers all its orders. Without one it only goes to
-- sleep, unless an order has come after `_seen`: then this is false.
CREATE FUNCTION belay.release(_root text, _attempt bigint, _seen bigint, _refusal text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM belay.trees WHERE root = _root AND attempt = _attempt FOR UPDATE;
    IF NOT FOUND THEN RETURN false; END IF;
    IF _refusal IS NOT NULL THEN
        PERFORM belay.answer(_root, _attempt, NULL, _refusal);
    ELSIF EXISTS (SELECT FROM belay.orders WHERE root = _root AND answered IS NULL AND id > _seen)
    THEN
        RETURN false;
    END IF;
    UPDATE belay.trees SET host = NULL, stopped = _refusal IS NOT NULL WHERE root = _root;
    DELETE FROM belay.watchers WHERE root = _root AND until < now();
    PERFORM belay.ring(channel, 'pod ' || pod) FROM belay.watchers WHERE root = _root;
    RETURN true;
END $$;

-- The pods of a tree that are not stopped. `json` cannot unescape a NUL, which a summary may hold.
CREATE FUNCTION belay.up(_root text) RETURNS SETOF text LANGUAGE sql STABLE AS $$
    WITH RECURSIVE up (name) AS (
        SELECT root FROM belay.trees WHERE root = _root AND NOT stopped
        UNION ALL
        SELECT json_array_elements_text(
            replace(nullif(summary, ''), '\u0000', '\u0001')::json -> 'open_children'
        ) COLLATE "C" FROM up JOIN belay.pods USING (name)
    )
    SELECT name FROM up
$$;

-- Asks for the pod's events for a while, and says whether it is up.
CREATE FUNCTION belay.watch(_root text, _pod text, _channel text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _is_new boolean := NOT EXISTS (
        SELECT FROM belay.watchers WHERE root = _root AND pod = _pod AND until > now()
    );
    _tree belay.trees;
BEGIN
    SELECT * INTO _tree FROM belay.trees WHERE root = _root FOR SHARE;
    IF _pod NOT IN (SELECT belay.up(_root)) THEN RETURN false; END IF;
    INSERT INTO belay.watchers VALUES (_root, _pod, _channel, now() + interval '15 seconds')
    ON CONFLICT (root, pod, channel) DO UPDATE SET until = excluded.until;
    PERFORM belay.ring(_tree.host, 'tree ' || _root) WHERE _is_new;
    RETURN true;
END $$;

CREATE FUNCTION belay.remove(_pod text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM belay.trees WHERE root = _pod;
    DELETE FROM belay.orders WHERE root = _pod AND answered IS NULL;
    DELETE FROM belay.watchers WHERE root = _pod;
    DELETE FROM belay.pods WHERE name = _pod;
    RETURN FOUND;
END $$;
