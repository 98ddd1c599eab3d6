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

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.accounts (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    email character varying NOT NULL,
    password_hash character varying,
    issuer character varying,
    subject character varying
);


CREATE TABLE public.agent_versions (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying,
    agent_id character varying NOT NULL,
    version integer NOT NULL,
    definition text NOT NULL
);


CREATE TABLE public.agents (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying,
    team_id character varying,
    "user" character varying,
    team character varying,
    scope character varying NOT NULL,
    name character varying NOT NULL,
    description text NOT NULL,
    version integer NOT NULL,
    fields text NOT NULL,
    rules text NOT NULL,
    rule_ids text NOT NULL,
    updated_at timestamp with time zone NOT NULL
);


CREATE TABLE public.agui_threads (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    name character varying NOT NULL,
    session_id character varying NOT NULL,
    last_message_id text
);


CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);


CREATE TABLE public.approvals (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    call_id character varying NOT NULL,
    run_id character varying,
    session_id character varying,
    meta json NOT NULL,
    tool text NOT NULL,
    tool_digest character varying NOT NULL,
    arguments text NOT NULL,
    requested_arguments text,
    reason text NOT NULL,
    approver character varying NOT NULL,
    approver_team_id character varying,
    can_remember boolean NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    status character varying NOT NULL,
    decider_id character varying,
    decided_by character varying,
    decided_at timestamp with time zone,
    note text,
    remember character varying
);


CREATE TABLE public.calls (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    status character varying NOT NULL,
    meta json NOT NULL,
    epoch integer NOT NULL,
    holder character varying,
    queued_at timestamp with time zone,
    parked_on character varying,
    parked_until timestamp with time zone,
    finished_at timestamp with time zone,
    traceparent character varying,
    run_id character varying,
    session_id character varying,
    slot character varying,
    tool_call_id text,
    parent_call_id character varying,
    agent character varying,
    agents_above text,
    origin text,
    patience double precision NOT NULL,
    connection_id character varying,
    method character varying NOT NULL,
    tool text NOT NULL,
    arguments text NOT NULL,
    edited boolean NOT NULL,
    approval_id character varying,
    attempts integer NOT NULL,
    in_flight boolean NOT NULL,
    read_only boolean NOT NULL,
    repeatable boolean NOT NULL,
    maybe_ran boolean NOT NULL,
    questions text,
    answers text,
    server_state text,
    waits_until timestamp with time zone,
    built_in text,
    state text,
    unfiltered text,
    result text,
    error text,
    refusal text,
    duration_ms integer
);


CREATE TABLE public.compactions (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    session_id character varying NOT NULL,
    run_id character varying NOT NULL,
    "position" integer NOT NULL,
    turns integer NOT NULL,
    reason character varying NOT NULL,
    tokens_before integer NOT NULL,
    tokens_after integer NOT NULL,
    summary text NOT NULL
);


CREATE TABLE public.connections (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    name character varying NOT NULL,
    url character varying,
    server character varying NOT NULL,
    status character varying NOT NULL,
    enables_as character varying,
    version integer NOT NULL,
    auth_type character varying NOT NULL,
    access text,
    identity character varying NOT NULL,
    dialect character varying,
    last_error text,
    "grant" text,
    serial integer NOT NULL,
    scopes text NOT NULL,
    expires_at timestamp with time zone,
    refreshable boolean NOT NULL,
    refreshed_at timestamp with time zone,
    refresh_holder character varying,
    refresh_failures integer NOT NULL,
    refresh_retry_at timestamp with time zone,
    care_at timestamp with time zone,
    challenge text,
    wanted_scopes text,
    step_ups text NOT NULL,
    breaker_failures integer NOT NULL,
    breaker_until timestamp with time zone,
    last_failure text
);


CREATE TABLE public.credentials (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    kind character varying NOT NULL,
    digest character varying NOT NULL,
    hint character varying NOT NULL,
    name character varying NOT NULL,
    user_id character varying,
    "user" character varying,
    team_id character varying,
    team character varying,
    role character varying,
    scopes text NOT NULL,
    agents text,
    maker_id character varying,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone
);


CREATE TABLE public.deployment (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    namespace character varying NOT NULL,
    canary text
);


CREATE TABLE public.erasures (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    actor_id character varying NOT NULL,
    finished_at timestamp with time zone
);


CREATE TABLE public.events (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    type character varying NOT NULL,
    run_id character varying,
    session_id character varying,
    meta json NOT NULL,
    data text NOT NULL,
    origin text,
    user_step bigint NOT NULL,
    run_step integer
);


CREATE TABLE public.files (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    session_id character varying NOT NULL,
    path character varying NOT NULL,
    size integer NOT NULL,
    sha256 character varying NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    content bytea NOT NULL
);


CREATE TABLE public.gateway_clients (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    secret_digest character varying,
    document text NOT NULL,
    forget_at timestamp with time zone
);


CREATE TABLE public.gateway_grants (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    client_id character varying NOT NULL,
    client_name text NOT NULL,
    redirect_uri text NOT NULL,
    resource text NOT NULL,
    connection_ids text NOT NULL,
    later_connections boolean NOT NULL,
    refreshed_at timestamp with time zone,
    expires_at timestamp with time zone NOT NULL
);


CREATE TABLE public.gateway_tokens (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    kind character varying NOT NULL,
    user_id character varying NOT NULL,
    grant_id character varying NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    spent boolean NOT NULL,
    code_challenge character varying
);


CREATE TABLE public.gateway_uncollected (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    call_id character varying NOT NULL
);


CREATE TABLE public.holders (
    id character varying NOT NULL,
    expires_at double precision NOT NULL,
    sealing_key character varying
);


CREATE TABLE public.idempotency_records (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying,
    request_digest character varying NOT NULL,
    object_id character varying NOT NULL,
    holder character varying,
    reply text
);


CREATE TABLE public.invitations (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    digest character varying NOT NULL,
    email character varying NOT NULL,
    "user" character varying NOT NULL,
    user_id character varying,
    team character varying,
    role character varying,
    resets boolean NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


CREATE TABLE public.last_commits (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    batch bigint NOT NULL
);


CREATE TABLE public.ledger_chains (
    id character varying NOT NULL COLLATE pg_catalog."C",
    user_id character varying,
    team_id character varying,
    step bigint NOT NULL,
    hash character varying NOT NULL,
    "time" timestamp with time zone NOT NULL
);


CREATE TABLE public.ledger_entries (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    chain character varying NOT NULL COLLATE pg_catalog."C",
    step bigint NOT NULL,
    kind character varying NOT NULL,
    hash character varying NOT NULL,
    user_id character varying,
    team_id character varying,
    session_id character varying,
    run_id character varying,
    line text NOT NULL
);


CREATE TABLE public.ledger_keys (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    generation integer NOT NULL,
    public_key character varying NOT NULL,
    secret text,
    retired_at timestamp with time zone
);


CREATE TABLE public.ledger_names (
    chain character varying NOT NULL COLLATE pg_catalog."C",
    "user" character varying,
    team character varying
);


CREATE TABLE public.ledger_salts (
    id character varying NOT NULL,
    salt character varying NOT NULL,
    tool character varying
);


CREATE TABLE public.memories (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    agent character varying NOT NULL,
    text text NOT NULL,
    updated_at timestamp with time zone NOT NULL
);


CREATE TABLE public.messages (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    session_id character varying NOT NULL,
    "position" integer NOT NULL,
    run_id character varying NOT NULL,
    format integer NOT NULL,
    entry text NOT NULL
);


CREATE TABLE public.oauth_flows (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    connection_id character varying NOT NULL,
    stage character varying NOT NULL,
    state_digest character varying NOT NULL,
    request text,
    return_url text,
    expires_at timestamp with time zone NOT NULL,
    code text,
    ticket_digest character varying,
    ticket_expires_at timestamp with time zone,
    holder character varying
);


CREATE TABLE public.oauth_registrations (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    key character varying NOT NULL,
    client text
);


CREATE TABLE public.oauth_revocations (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    server character varying NOT NULL,
    access text,
    "grant" text,
    due_at timestamp with time zone NOT NULL
);


CREATE TABLE public.quota_notices (
    quota_id character varying NOT NULL,
    payer_id character varying NOT NULL,
    user_id character varying,
    period_start timestamp with time zone NOT NULL,
    reached boolean NOT NULL
);


CREATE TABLE public.quotas (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    level character varying NOT NULL,
    subject character varying NOT NULL,
    user_id character varying,
    "user" character varying,
    team_id character varying,
    team character varying,
    metric character varying NOT NULL,
    period character varying NOT NULL,
    "limit" character varying NOT NULL,
    tz character varying NOT NULL,
    warn_at double precision NOT NULL
);


CREATE TABLE public.rule_sets (
    scope character varying NOT NULL,
    user_id character varying,
    version character varying NOT NULL
);


CREATE TABLE public.rules (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying,
    team_id character varying,
    "user" character varying,
    team character varying,
    scope character varying NOT NULL,
    level character varying NOT NULL,
    agent character varying,
    server character varying,
    tool character varying NOT NULL,
    effect character varying NOT NULL,
    approver character varying NOT NULL,
    arguments text,
    "when" text,
    connection_id character varying,
    digest character varying,
    session_id character varying
);


CREATE TABLE public.runs (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    status character varying NOT NULL,
    meta json NOT NULL,
    epoch integer NOT NULL,
    holder character varying,
    queued_at timestamp with time zone,
    parked_on character varying,
    parked_until timestamp with time zone,
    finished_at timestamp with time zone,
    traceparent character varying,
    session_id character varying NOT NULL,
    agent character varying,
    agent_version integer,
    model character varying NOT NULL,
    parent_run_id character varying,
    parent_call_id character varying,
    root_run_id character varying,
    in_background boolean NOT NULL,
    has_children boolean NOT NULL,
    plan text NOT NULL,
    turns integer NOT NULL,
    repairs integer NOT NULL,
    seconds_worked double precision NOT NULL,
    skipped_connections text NOT NULL,
    warnings text NOT NULL,
    output text,
    error text,
    started_at timestamp with time zone
);


CREATE TABLE public.schedules (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    name character varying,
    agent character varying NOT NULL,
    cron character varying NOT NULL,
    tz character varying NOT NULL,
    request text NOT NULL,
    meta json NOT NULL,
    version integer NOT NULL,
    next_run_at timestamp with time zone,
    last_run_id character varying,
    last_tick text
);


CREATE TABLE public.sessions (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    title text,
    meta json NOT NULL,
    length integer NOT NULL,
    active_run_id character varying,
    latest_run_id character varying,
    parent_run_id character varying,
    context_start integer NOT NULL,
    state text NOT NULL
);


CREATE TABLE public.sign_in_attempts (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    count integer NOT NULL
);


CREATE TABLE public.skill_files (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying,
    skill_id character varying NOT NULL,
    version integer NOT NULL,
    path character varying NOT NULL,
    content bytea NOT NULL
);


CREATE TABLE public.skills (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    shelf character varying NOT NULL,
    user_id character varying,
    "user" character varying,
    team character varying,
    name character varying NOT NULL,
    description text NOT NULL,
    files text NOT NULL,
    version integer NOT NULL,
    updated_at timestamp with time zone NOT NULL
);


CREATE TABLE public.teams (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    name character varying NOT NULL
);


CREATE TABLE public.tool_listings (
    connection_id character varying NOT NULL,
    version integer NOT NULL,
    listed_at timestamp with time zone,
    begun integer NOT NULL,
    stored integer NOT NULL,
    holder character varying,
    set_aside text NOT NULL,
    has_forgotten boolean NOT NULL
);


CREATE TABLE public.tools (
    connection_id character varying NOT NULL,
    name character varying NOT NULL,
    offered boolean NOT NULL,
    digest character varying NOT NULL,
    definition text NOT NULL,
    accepted_digest character varying,
    accepted text
);


CREATE TABLE public.unread_messages (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    run_id character varying NOT NULL,
    entry text NOT NULL
);


CREATE TABLE public.usage_records (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    user_id character varying NOT NULL,
    team_id character varying,
    "user" character varying NOT NULL,
    team character varying,
    run_id character varying,
    session_id character varying,
    call_id character varying,
    agent character varying,
    model character varying,
    tool text,
    meta json NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    cost_pico_usd bigint,
    estimated boolean NOT NULL,
    duration_ms integer,
    outcome character varying,
    "position" bigint,
    holder character varying,
    held_tokens bigint,
    held_micro_usd bigint
);


CREATE TABLE public.usage_rollups (
    series character varying NOT NULL,
    start bigint NOT NULL,
    key character varying NOT NULL,
    team_id character varying,
    team character varying,
    user_id character varying,
    "user" character varying,
    model character varying,
    agent character varying,
    tool text,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    model_requests bigint NOT NULL,
    tool_calls bigint NOT NULL,
    priced_requests bigint NOT NULL,
    micro_usd bigint NOT NULL,
    pico_usd bigint NOT NULL,
    estimates bigint NOT NULL,
    tool_errors bigint NOT NULL,
    timed_calls bigint NOT NULL,
    tool_ms bigint NOT NULL
);


CREATE TABLE public.users (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    namespace character varying NOT NULL,
    "user" character varying NOT NULL,
    team_id character varying,
    team character varying,
    role character varying NOT NULL,
    disabled boolean NOT NULL,
    erasing boolean NOT NULL
);


CREATE TABLE public.webhook_deliveries (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    webhook_id character varying NOT NULL,
    event_id character varying NOT NULL,
    type character varying NOT NULL,
    user_id character varying,
    "user" character varying,
    team character varying,
    event text NOT NULL,
    status character varying NOT NULL,
    due_at timestamp with time zone,
    failures integer NOT NULL,
    attempts text NOT NULL,
    holder character varying,
    claim character varying
);


CREATE TABLE public.webhooks (
    id character varying NOT NULL,
    created_at timestamp with time zone NOT NULL,
    url character varying NOT NULL,
    description text NOT NULL,
    types text,
    team character varying,
    disabled boolean NOT NULL,
    disabled_reason character varying,
    secret text,
    old_secret text,
    old_secret_expires_at timestamp with time zone
);


INSERT INTO public.agent_versions VALUES ('ver_0663e6519630bffad7ce93985061d7', '2026-12-31 04:18:42.689757+00', 'usr_0663e65190b3954dc27b77f3ece845', 'agent_0663e651961cfb2fb28f855b1753b5', 1, '{"description":"","fields":{"memory":true,"instructions":"Bob''s own."},"rules":[]}');
INSERT INTO public.agent_versions VALUES ('ver_0663e65196a7590e8adc3db9c16f8e', '2026-12-31 04:18:42.719613+00', NULL, 'agent_0663e6519699b408584d9fbdb16505', 1, '{"description":"","fields":{"memory":true},"rules":[{"tool":"write_note","effect":"allow","server":"files"}]}');
INSERT INTO public.agent_versions VALUES ('ver_0663e65196e2c8a2ef5b4c0c2c89bc', '2026-12-31 04:18:42.734833+00', NULL, 'agent_0663e65196db78de049ef9a61c1ae7', 1, '{"description":"","fields":{"skills":["refunds"],"deny_tools":["files.write_*"]},"rules":[]}');
INSERT INTO public.agent_versions VALUES ('ver_0663e651971ba9869fea379019ba57', '2026-12-31 04:18:42.749395+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'agent_0663e65197106d81970465403fdc80', 1, '{"description":"","fields":{"memory":true,"instructions":"You keep notes.","allow_tools":["notes.*"]},"rules":[{"tool":"notes.write_note","effect":"allow"}]}');
INSERT INTO public.agent_versions VALUES ('ver_0663e651974e774f8338abbf4bc454', '2026-12-31 04:18:42.76239+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'agent_0663e6519747f7559e916d3c491abf', 1, '{"description":"","fields":{},"rules":[]}');


INSERT INTO public.agents VALUES ('agent_0663e651961cfb2fb28f855b1753b5', '2026-12-31 04:18:42.684205+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'usr_0663e65190b3954dc27b77f3ece845', 'helper', '', 1, '{"memory":true,"instructions":"Bob''s own."}', '[]', '[]', '2026-12-31 04:18:42.684176+00');
INSERT INTO public.agents VALUES ('agent_0663e6519699b408584d9fbdb16505', '2026-12-31 04:18:42.716136+00', NULL, NULL, NULL, NULL, 'shared', 'helper', '', 1, '{"memory":true}', '[{"tool":"write_note","effect":"allow","server":"files"}]', '["rule_0663e65196a16017b8f6687488a10e"]', '2026-12-31 04:18:42.716105+00');
INSERT INTO public.agents VALUES ('agent_0663e65196db78de049ef9a61c1ae7', '2026-12-31 04:18:42.732969+00', NULL, NULL, NULL, NULL, 'shared', 'reader', '', 1, '{"skills":["refunds"],"deny_tools":["files.write_*"]}', '[]', '[]', '2026-12-31 04:18:42.732939+00');
INSERT INTO public.agents VALUES ('agent_0663e65197106d81970465403fdc80', '2026-12-31 04:18:42.746526+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'scribe', '', 1, '{"memory":true,"instructions":"You keep notes.","allow_tools":["notes.*"]}', '[{"tool":"notes.write_note","effect":"allow"}]', '["rule_0663e65197169d45114801b1fcfe12"]', '2026-12-31 04:18:42.746498+00');
INSERT INTO public.agents VALUES ('agent_0663e6519747f7559e916d3c491abf', '2026-12-31 04:18:42.760744+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'clerk', '', 1, '{}', '[]', '[]', '2026-12-31 04:18:42.760715+00');


INSERT INTO public.alembic_version VALUES ('0001');


INSERT INTO public.approvals VALUES ('apr_0663e651d0c9c0b699b9f864435b7c', '2026-12-31 04:18:46.530552+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'call_0663e651d065f654a33e7edcdb4563', NULL, NULL, '{}', 'hosted.write_note', '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', '{"key":"remembered","text":"hello"}', NULL, 'No rule applies, and the tool may change something, so a person must approve the call.', 'user', NULL, true, '2036-12-28 04:18:46.52951+00', 'approved', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', '2026-12-31 04:18:46.575842+00', NULL, 'always');
INSERT INTO public.approvals VALUES ('apr_0663e651d4eb45f1c8006c38e1e0e4', '2026-12-31 04:18:46.800343+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'call_0663e651d4bb266dda1f29890e2e0e', 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', '{}', 'notes.write_note', '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', '{"key":"run","text":"hello"}', NULL, 'No rule applies, and the tool may change something, so a person must approve the call.', 'user', NULL, true, '2036-12-28 04:18:46.800226+00', 'pending', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.approvals VALUES ('apr_0663e651d95ac9f0f5d81d3b454f15', '2026-12-31 04:18:47.091042+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'call_0663e651d9409ad7c0df980804deda', 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', '{}', 'notes.write_note', '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', '{"key":"program","text":"after the wait: 42"}', NULL, 'No rule applies, and the tool may change something, so a person must approve the call.', 'user', NULL, true, '2036-12-28 04:18:47.090921+00', 'pending', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.approvals VALUES ('apr_0663e651dc630311c54971d39ef84a', '2026-12-31 04:18:47.289737+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'call_0663e651dc44a64488fd6df2bd0b01', 'run_0663e651db329163348c797dc36b45', 'sess_0663e651db322cb6c453bca2f058bd', '{}', 'notes.write_note', '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', '{"key":"child","text":"hello"}', NULL, 'No rule applies, and the tool may change something, so a person must approve the call.', 'user', NULL, true, '2036-12-28 04:18:47.289631+00', 'pending', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.approvals VALUES ('apr_0663e651de677a65f6b9f4a047eeda', '2026-12-31 04:18:47.421997+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'call_0663e651de4a62baaa93d507149b55', NULL, NULL, '{}', 'notes.write_note', '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', '{"key":"call","text":"hello"}', NULL, 'No rule applies, and the tool may change something, so a person must approve the call.', 'user', NULL, true, '2036-12-28 04:18:47.421844+00', 'pending', NULL, NULL, NULL, NULL, NULL);


INSERT INTO public.calls VALUES ('call_0663e651c5a84cb203b9c4f47eab87', '2026-12-31 04:18:45.800166+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'succeeded', '{}', 1, NULL, NULL, NULL, NULL, '2026-12-31 04:18:45.850375+00', NULL, 'run_0663e651993b4f8befe1d4133c151e', 'sess_0663e6519968f446e0ef9d8022fec3', '1.0', 'call_60799c8395d94af6ba515050', NULL, 'scribe', NULL, NULL, 315360000, NULL, 'tools/call', 'deputize.remember', '{"text":"Ada likes tea."}', false, NULL, 1, false, false, false, false, NULL, NULL, NULL, NULL, '{"input_schema":{"additionalProperties":false,"properties":{"text":{"description":"A short note that will make sense in another conversation.","pattern":"\\S","type":"string"}},"required":["text"],"type":"object"},"read_only":false,"by_host":false}', NULL, NULL, '{"content":[{"type":"text","text":"Remembered."}]}', NULL, NULL, 8);
INSERT INTO public.calls VALUES ('call_0663e651c8e561423ada83bbcaf035', '2026-12-31 04:18:46.012372+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'succeeded', '{}', 1, NULL, NULL, NULL, NULL, '2026-12-31 04:18:46.029957+00', NULL, 'run_0663e651c7b041f68608f9e1d1c79f', 'sess_0663e651c7ccec71f312f69689bffa', '1.0', 'call_f916a8b9f46b451cbed94647', NULL, 'helper', NULL, NULL, 315360000, NULL, 'tools/call', 'deputize.remember', '{"text":"Ada works late."}', false, NULL, 1, false, false, false, false, NULL, NULL, NULL, NULL, '{"input_schema":{"additionalProperties":false,"properties":{"text":{"description":"A short note that will make sense in another conversation.","pattern":"\\S","type":"string"}},"required":["text"],"type":"object"},"read_only":false,"by_host":false}', NULL, NULL, '{"content":[{"type":"text","text":"Remembered."}]}', NULL, NULL, 4);
INSERT INTO public.calls VALUES ('call_0663e651cae59baf3b854233e9eabc', '2026-12-31 04:18:46.143473+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'succeeded', '{}', 1, NULL, NULL, NULL, NULL, '2026-12-31 04:18:46.157958+00', NULL, 'run_0663e651c9ee4db34ea7ea52da995a', 'sess_0663e651ca0a11091fdf2ec6482f95', '1.0', 'call_611d2a76519c44268ac318bb', NULL, 'retired', NULL, NULL, 315360000, NULL, 'tools/call', 'deputize.remember', '{"text":"The old vault code is 1234."}', false, NULL, 1, false, false, false, false, NULL, NULL, NULL, NULL, '{"input_schema":{"additionalProperties":false,"properties":{"text":{"description":"A short note that will make sense in another conversation.","pattern":"\\S","type":"string"}},"required":["text"],"type":"object"},"read_only":false,"by_host":false}', NULL, NULL, '{"content":[{"type":"text","text":"Remembered."}]}', NULL, NULL, 3);
INSERT INTO public.calls VALUES ('call_0663e651ccb7393cb21a7676e04b7d', '2026-12-31 04:18:46.26271+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'succeeded', '{}', 1, NULL, NULL, NULL, NULL, '2026-12-31 04:18:46.282411+00', NULL, 'run_0663e651cbcbb1b1e785b1657a9f22', 'sess_0663e651cbda5e51b40bea8f160ada', '1.0', 'call_ec89c804792e4da59f93ea59', NULL, NULL, NULL, NULL, 315360000, NULL, 'tools/call', 'deputize.remember', '{"text":"Ada lives in Lyon."}', false, NULL, 1, false, false, false, false, NULL, NULL, NULL, NULL, '{"input_schema":{"additionalProperties":false,"properties":{"text":{"description":"A short note that will make sense in another conversation.","pattern":"\\S","type":"string"}},"required":["text"],"type":"object"},"read_only":false,"by_host":false}', NULL, NULL, '{"content":[{"type":"text","text":"Remembered."}]}', NULL, NULL, 5);
INSERT INTO public.calls VALUES ('call_0663e651cec42709e093e951a14bbb', '2026-12-31 04:18:46.397075+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'succeeded', '{}', 1, NULL, NULL, NULL, NULL, '2026-12-31 04:18:46.413075+00', NULL, 'run_0663e651cdd8bfb1158ff78967c39d', 'sess_0663e651cdf085444118dcb005e6cc', '1.0', 'call_fc8879fa770643ff919054c2', NULL, 'helper', NULL, NULL, 315360000, NULL, 'tools/call', 'deputize.remember', '{"text":"Bob likes coffee."}', false, NULL, 1, false, false, false, false, NULL, NULL, NULL, NULL, '{"input_schema":{"additionalProperties":false,"properties":{"text":{"description":"A short note that will make sense in another conversation.","pattern":"\\S","type":"string"}},"required":["text"],"type":"object"},"read_only":false,"by_host":false}', NULL, NULL, '{"content":[{"type":"text","text":"Remembered."}]}', NULL, NULL, 4);
INSERT INTO public.calls VALUES ('call_0663e651d9409ad7c0df980804deda', '2026-12-31 04:18:47.084318+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'awaiting_approval', '{}', 1, NULL, NULL, 'conn_0663e6518cd1c084389fd11a6f84d7/apr_0663e651d95ac9f0f5d81d3b454f15', '2036-12-28 04:18:47.090921+00', NULL, NULL, 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', '1.0/2', NULL, 'call_0663e651d6a1afa079975acfbf44f7', NULL, NULL, NULL, 315360000, 'conn_0663e6518cd1c084389fd11a6f84d7', 'tools/call', 'notes.write_note', '{"key":"program","text":"after the wait: 42"}', false, 'apr_0663e651d95ac9f0f5d81d3b454f15', 0, false, false, false, false, NULL, NULL, NULL, '2036-12-28 04:18:47.090921+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.calls VALUES ('call_0663e651d065f654a33e7edcdb4563', '2026-12-31 04:18:46.520107+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'succeeded', '{}', 4, NULL, NULL, NULL, NULL, '2026-12-31 04:18:46.62784+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 315360000, 'conn_0663e6518fdd21cbbdfa0ef87db0fc', 'tools/call', 'hosted.write_note', '{"key":"remembered","text":"hello"}', false, 'apr_0663e651d0c9c0b699b9f864435b7c', 1, false, false, false, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"resultType":"complete","content":[{"type":"text","text":"Saved."}]}', NULL, NULL, 3);
INSERT INTO public.calls VALUES ('call_0663e651d3bc08b9841c2242c995dc', '2026-12-31 04:18:46.722676+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'succeeded', '{}', 1, NULL, NULL, NULL, NULL, '2026-12-31 04:18:46.746937+00', NULL, 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', '1.0', 'call_aa95f08ce2164f59a24117a0', NULL, NULL, NULL, NULL, 315360000, 'conn_0663e6518f2652db8488b6d90d5dd8', 'tools/call', 'myfiles.write_note', '{"key":"run","text":"hello"}', false, NULL, 1, false, false, false, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"resultType":"complete","content":[{"type":"text","text":"Saved."}]}', NULL, NULL, 4);
INSERT INTO public.calls VALUES ('call_0663e651d4bb266dda1f29890e2e0e', '2026-12-31 04:18:46.787985+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'awaiting_approval', '{}', 1, NULL, NULL, 'conn_0663e6518cd1c084389fd11a6f84d7/apr_0663e651d4eb45f1c8006c38e1e0e4', '2036-12-28 04:18:46.800226+00', NULL, NULL, 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', '3.0', 'call_37dcdb6675a34c87ab3574d8', NULL, NULL, NULL, NULL, 315360000, 'conn_0663e6518cd1c084389fd11a6f84d7', 'tools/call', 'notes.write_note', '{"key":"run","text":"hello"}', false, 'apr_0663e651d4eb45f1c8006c38e1e0e4', 0, false, false, false, false, NULL, NULL, NULL, '2036-12-28 04:18:46.800226+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.calls VALUES ('call_0663e651ddc353939f471b9ba89b7a', '2026-12-31 04:18:47.379894+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'awaiting_input', '{}', 1, NULL, NULL, 'call_0663e651ddc353939f471b9ba89b7a', '2036-12-28 04:18:47.394648+00', NULL, NULL, 'run_0663e651dcd0cef8191133d2f2ec04', 'sess_0663e651dcdd579cd8da3a93f082d4', '1.0', 'call_409d5569d8be4767a359c13f', NULL, NULL, NULL, NULL, 315360000, NULL, 'tools/call', 'deputize.ask_user', '{"question":"Which colour?"}', false, NULL, 1, false, false, false, false, '{"answer":{"prompt":"Which colour?","schema":{"type":"object","properties":{"answer":{"type":"string"}},"required":["answer"]}}}', NULL, NULL, '2036-12-28 04:18:47.394648+00', '{"input_schema":{"type":"object","properties":{"question":{"type":"string","minLength":1},"choices":{"type":"array","items":{"type":"string"},"description":"The only answers allowed, if any."}},"required":["question"]},"read_only":false,"by_host":false}', NULL, NULL, NULL, NULL, NULL, 2);
INSERT INTO public.calls VALUES ('call_0663e651d8ac972dfa27674027b475', '2026-12-31 04:18:47.046433+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'succeeded', '{}', 1, NULL, NULL, NULL, NULL, '2026-12-31 04:18:47.061939+00', NULL, 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', '1.0/1', NULL, 'call_0663e651d6a1afa079975acfbf44f7', NULL, NULL, NULL, 315360000, 'conn_0663e6518f2652db8488b6d90d5dd8', 'tools/call', 'myfiles.write_note', '{"key":"program","text":"before the wait"}', false, NULL, 1, false, false, false, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"resultType":"complete","content":[{"type":"text","text":"Saved."}]}', NULL, NULL, 2);
INSERT INTO public.calls VALUES ('call_0663e651d6a1afa079975acfbf44f7', '2026-12-31 04:18:46.912548+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'running', '{}', 0, NULL, NULL, NULL, NULL, NULL, NULL, 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', '1.0', 'call_7b31d37c8169419a8c691b3a', NULL, NULL, NULL, NULL, 315360000, NULL, 'tools/call', 'deputize.run_code', '{"code":"await myfiles__write_note(key=\"program\", text=\"before the wait\")\nkept = 6 * 7\nawait notes__write_note(key=\"program\", text=f\"after the wait: {kept}\")\nkept\n"}', false, NULL, 1, false, false, false, false, NULL, NULL, NULL, NULL, '{"input_schema":{"type":"object","properties":{"code":{"type":"string","minLength":1,"maxLength":100000}},"required":["code"]},"read_only":false,"by_host":false}', 'v1.3fac7693d538.AFlBrpkpkV31b6lGhuvQuCF++fE3d4sNZUoWzoEW1sOyUZ8KfyJ/AMwJfI7Z+ZUsd6rZHbYOVr0RlkUZH2MTuT60incWRgCOvXlq9601vW1z/UNxcc14cJiRQXloNwZSw44Kzw7s9XYrjHsKqyJLzCaqhJyYd9TdVs7vfLAxu2M2iLN7xoG0481wp9C8fz1h4ciXOaVlRgaM75CYtMvdm41aobiRjtVZiQgQ2FcLFLWvTkIF1Mszxrz5ESSulS22n1PesUmVuLqq9WMMMqvwo31J2CtmHV0EZS23sOpO5ICduGJLfNTcgY7Bl5spHKeZLDEGzBiwmHk06qcPw34az8+IOarJ5q9g5+9aK2yyIMWKTIJN30QvKGbP9q/T/YCCNsKhWU823Em+nTAsW+N8Bn3QXCboVCb/11FLH5o5GOoTPQkt2OlZs8YokzYSj22sJSyFm3knG+JAE/4wBxKJyeWx6vNV1azclJ4XtA7bJMVWMWml7ci3CefY0Ps09CsbpKhnbUQqdf84V1FPgtbMvUo6yMLcIBUe2fjqcAazMkeg3uMgYaUHRBwv67U8nHNmwDeke8FkamYurPkc29vY68OefQZn5DxjAR5C9FUy2lZnDBFg0HY6RsZYkl4hcJT6ZAZfKpH6uW3uooAFOotEAGmdLIJMJSwnlLy/mC2XXuN9wyP4gCR51IbjtcGkj+oh9zp00vLwridNKzamwTWaZxdCbDD2z6j6kpUZcIK+0RoDLjgD7hJ2iWpRdGJ4gEhKhIHAGjWhouGdLE+L0G4O39AC2P47WKqHVMYGsJQO2y2808u2qrYUnLOJ40iGHNZKN2mU5SNekKcEB61uFRMHCyfFOaYNx5/Pz5GfYfQHuPwA9rK2KEQRUCJTGwX3+WDQw9zpq0OikHVa2h5j+PmAAGIzAn+2qWm+nh6w6KzFeb343yLkAaegVU/iexQx9R+B6F8EwkXffoZmO3qJHlT79GIAWqxzsCxrglG761W86yNqH3YaHPht3ZwJoi5YSxxraeT2npUEP4kGy0dFBWCaqIyleC9KmotCPW0/FlSXDt8mqaFtMNht4Taz0uSwySNW39dRwmqc19B9f7B8WAVJUVauSxve44P4w1FQeKlmH/M5Z/3xJff4caCF3XTl2tvvLFfvKXvkZ7l+ejP+U/2zGVmnXV8j4HUjplhiTSII9G6f1B1cnNgEV2PgkwAULUcsS0WZ4TGShWN9OgEb540jjwpsrMdyk1sAfvv3443+G+yhbWd6CgOv2vs/nnamiRyOIj84Qrk4eKa2/6NJWqYmsQ9xFgoAhvWJi3YhZxrKM4r/BBD6RMv4a5qNUajAaPWPghgWy0KHrXn5MgFbVNjTuVsmGQSVtF1s8o6eoJkbIMPnzSp60ZZQfIFYAOYVxO3UILub8hG1RULG5SlWRsXLeO2ylkuAeuUwf5LOVDkR0h1u90Xzfg0YYKAodbDyj3vnAZcGtCsEU1E7FySGTd/FFzbbI+nPFYfsCa9LgNkWrTDiUplG1GCPqyg+8RbMhslJMxoyzLPVRoUar77OR6MzdqDL/zWweraarBIMjivD0SmNl05L6jIsS1flaDQAawvFeVALxff2lUvcsVbzRZQ8IfqKVwG3G6wm3SLrdbzVjNrsv40D6mqAsZtT2ORqdK6TSEdMarp74ehKT4sFr5COsmerfGPOJ+y1abL5V9sxpq+/77g6gEGQkLBzWJY//qx9yKNwLNQjXaHjCukj1wVGhBeIwYsasLTewJhrLju/PnoZxcj33I/qXwL/yf9wlqt2GCWF02/jlfAvZA8N5tChlR3pqPssTYSHitE4DFbJNi/RrfsclmBaxcZtoIYsYZFpI1aygYSolh0FGFKINiT1iT64Qeuh2MdrOSaq59gsfmCC/vk2i+hZ9dS4g1MJiHKOc+bzfOer6q6dVRnklxGpqNIP14pbZRYU8WQLscHM2d2dVDUr01LZYce3FqAB44BO1C70o3JIKz/SFXrNBD6tBuetg0dTjF2t8ukz/gwIvzFVa5hiLKkZ07z03/uh3X5fYR4hAP5gz5NGddtpqQuO/Ta7SDrgxrHjyOtsCXsaIOMW7f9Prc2Tt8PCd18lvNuxjl9D1Y72+bkkfaAwTu/vZ/UWvqXIAHAEY3qETNfyglkXGACwA8vS903V1USwzIkDevBzQPlWlPuYbwM2ORY0fWbm/vKbkKoIKrcWcffOi0UJFaYo1KBG4/74mW1iD21cxODXz0Ts3n2S7clWvuT/t5bxG02ODpB5OwYLvqwsklrkzKQkUmCMMjgYiY8rJVjHwcyaxZpWlMZCXszcHjn5J3JorJrx87ojmBBrOTHh/b6ZJ5p48/PIgySMun1DGMBOIOZHfT7hNp0WbU9IhvtlS7AQ0DlPoyhPKyxXVoMoKibq9eW4KGcYx7Y4DuYjhRph0QeIF93mKKpfMupYYAk3nRIfnTFmT2ee3x4vsc2gLGbbNpp9eRTKjSGmJvw1Pe6jOXVxet8Bf/dPNwHcobgPw6EWWu/gk92XHcS87e8YzLt5CGjcYht8Map+4uUaZtdoxGZWgzlFOvsk6PkI9wqGM+dYtH+Z9byH1LYg3NQTMh0dllcp5iuw15mLzD5k1XBFpJBektf7opa3Cfau0iiBGHua/6VucG1Ez/KfrDsntuMsT9pvb7FvSsfCPSSSwg5X+cJDbZ9M8NH+GpF5K9+URC6npYbePIfcLMciXO2c0r8m9CfoLZZXJl9iG4kaQuJVO0oRLRRZm7Do6PF6cXBbGd+VJ+Czc1v/7ORkkC6b4G4NLozj54tpes6JADQ690CTDka6WOXnLIoowQ3bz3aze1cfNR0mnH/sCtwFo7NNJVH1kpi1CpBZGuykXnZIa9BBByDBHNO8gMScjlye0t74+JCPwrA439W6Ui4KbwKJxkAb3DWasEGxMkosiXBzrQ/LPkBtfI5IdvFGevLvkVpnZ/TsefufqJzp+H2LCohL8w15jCLzRAlLxB84KIGjhvLUynz3tMDXCY+Xsd5RgQVdJ1s7/1OW0uqxFb4WlYpeNqAbdklJbAx+kroZ06Njk54rax7kZ5xkWQRhjEanRGBsj2UpWnUhs2tAciJ4pTvjYRONNcuCco3R8iAypsBXr1x6W8Rtv1KXvod8ZbsDcCPP0b3wSdtts0s8feU+Noax185dBgXKT/yGor7kpDQFx+SUts9r+ogfGz240MHR7hYBHmj+ifB/0tMgQkYxgu009yVWWe+iNykKUsP71cuJrXKkQV2fg56VkUFh6tNbJOg/gdEbQFrnxLz5VZZcGTtkatU=', NULL, NULL, NULL, NULL, 176);
INSERT INTO public.calls VALUES ('call_0663e651dadb66b93cb813e5d2a60f', '2026-12-31 04:18:47.189472+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'running', '{}', 0, NULL, NULL, NULL, NULL, NULL, NULL, 'run_0663e651d9c742b17b6a245ee3924b', 'sess_0663e651d9e98f36c77ec6e3e0887c', '1.0', 'call_77968b84297944b98161e886', NULL, NULL, NULL, NULL, 315360000, NULL, 'tools/call', 'deputize.delegate', '{"agent":"clerk","task":"[[\"notes__write_note\", {\"key\": \"child\", \"text\": \"hello\"}]]"}', false, NULL, 1, false, false, false, false, NULL, NULL, NULL, NULL, '{"input_schema":{"type":"object","properties":{"task":{"type":"string","minLength":1,"description":"The whole task, with all that the sub-agent must know."},"background":{"type":"boolean","description":"Return at once. The answer comes later, as a message."},"agent":{"type":"string","enum":["clerk"]}},"required":["task","agent"],"additionalProperties":false},"read_only":false,"by_host":false}', NULL, NULL, NULL, NULL, NULL, 12);
INSERT INTO public.calls VALUES ('call_0663e651dc44a64488fd6df2bd0b01', '2026-12-31 04:18:47.281971+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'awaiting_approval', '{}', 1, NULL, NULL, 'conn_0663e6518cd1c084389fd11a6f84d7/apr_0663e651dc630311c54971d39ef84a', '2036-12-28 04:18:47.289631+00', NULL, NULL, 'run_0663e651db329163348c797dc36b45', 'sess_0663e651db322cb6c453bca2f058bd', '1.0', 'call_c15407efe738414b91548fc6', NULL, 'clerk', '[null]', '{"root_run_id":"run_0663e651d9c742b17b6a245ee3924b","parent_run_id":"run_0663e651d9c742b17b6a245ee3924b","parent_call_id":"call_0663e651dadb66b93cb813e5d2a60f","agent":"clerk"}', 315360000, 'conn_0663e6518cd1c084389fd11a6f84d7', 'tools/call', 'notes.write_note', '{"key":"child","text":"hello"}', false, 'apr_0663e651dc630311c54971d39ef84a', 0, false, false, false, false, NULL, NULL, NULL, '2036-12-28 04:18:47.289631+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.calls VALUES ('call_0663e651de4a62baaa93d507149b55', '2026-12-31 04:18:47.418788+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'awaiting_approval', '{}', 1, NULL, NULL, 'conn_0663e6518cd1c084389fd11a6f84d7/apr_0663e651de677a65f6b9f4a047eeda', '2036-12-28 04:18:47.421844+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 315360000, 'conn_0663e6518cd1c084389fd11a6f84d7', 'tools/call', 'notes.write_note', '{"key":"call","text":"hello"}', false, 'apr_0663e651de677a65f6b9f4a047eeda', 0, false, false, false, false, NULL, NULL, NULL, '2036-12-28 04:18:47.421844+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL);


INSERT INTO public.connections VALUES ('conn_0663e65190caa365b4f99fe6c5030b', '2026-12-31 04:18:42.350028+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'files', 'http://127.0.0.1:36059/mcp', 'files', 'connected', NULL, 2, 'none', 'v1.3fac7693d538.GFCTtSqylzrOY2C56BRKrg+rWVvqg8ly//gLMZbROdGPjWyDosKSPeRJ6bYC7hNWXaz/rrVEnjaU2RrRGGdu2PCxNqu9jQ3ySOGr9DuJcQsz1rFwcOOCqKYaiw6uZvD3rk2qblNkMJK0SVWej+mVFRRQcO6y5GJ7pdxayH2bjhqdZ00hnSZXIW2p/oknC3A=', 'idn_0663e65190cabc58bf5f2a2e898091', 'http/2026-07-28', NULL, NULL, 1, '[]', NULL, false, NULL, NULL, 0, NULL, NULL, NULL, NULL, '{}', 0, NULL, NULL);
INSERT INTO public.connections VALUES ('conn_0663e6518cd1c084389fd11a6f84d7', '2026-12-31 04:18:42.124216+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'notes', 'http://127.0.0.1:46503/mcp', 'http://127.0.0.1:46503', 'connected', NULL, 3, 'oauth', 'v1.3fac7693d538.znYOcpaUsnhfZON2nnWgO6yjZqQO4FJftDKbJqTKP/mKFXvqTMsLfX6gh72Stc8dij5XfmgdWF7EghZnZR+Vw0616/gWzLnCn4c2B8w38Y9wbfiq9du6qzagDJMXKNxT+VaiYMY0Dyv2MvlF+AaCqoAsWR/Z+9pT5Rut7/2ssZoTlotALWoRBhxiYoTVtcI=', 'idn_0663e6518e95ebae148eae5bb5374e', 'http/2026-07-28', NULL, 'v1.3fac7693d538.0QaFD8I8FLMn5QVWpLSn2qIT/B4vO1ABKg/V0+66gq0dtIZcH5Ua0I8JSjgQfKgcINrKrSqrBr+Sm0EYNU+m87R13Oz2WlFQ5netH939mtsZm05iWFgtKULLVil4AnWFpW4mwqzA6SwaoYlcHMt85xYnDzTFditCFwFnVK+bauJA7WuQQ5buy8l0Trmd6fKK/Ys8Z3EGr5nd6jFgeq8SzpcXStVLVWuSLW7FddIoutf5hJXOtWugB+GQi5RsvuzoSW/MU77Q1/lNJbPRGlwOke4S/Iu+JHxhVmRbcDsfCjpFJyle87X82YB+LPnBQ7xyecs/cOoUrGt7pyjfzKi4m1RzOJuBQrBD5YBTHs1rKCAcW+RXi6gps33mlVRJrFysMQLkbD4XQ4XY4GDXP6pmV00kobaTqVORc6B9TZOjGOv1M1hglLeWs7taRPbhrcWr8FchYLqfglBumZWi6YQaHtOZA12Ewu/Wg4Z34cjMZoGOqTZk8KIZIt1vZ0mZW0zHYfwWjBR9uPVxc2ECOFQ+WVJmGzxTIscQKo5rdZ+xtnlJfx6ClTbfSix6d6Wu7e9BIbrw7ryDwBgf9RuKlO3jnGFfyeI6clq/EJq8d8XlImfka2PVZimkpZtPlirOYyY/4kwM0msxwSzvQfayKlkw76Fqq1Q/WlJ2FvCBLTojm71zlFWaAYmnzb+F/rieKbe3ks4lxRRfAzXEbRCkspsKuxsBBVqw1JMiRO5H3tvPZ9Rn41rp4JXDQtHnsGpThiCC3EcuU1UI9dfMXhA+kgrJ6cUbkZdajS8QNJnNtWMGJn+FAPwNz1Nrj5EK/myLJV7iFMNyXzlhTFhI6Nuf3USUtCoCON2UUqHq5T1Kw8+ihihjTsW5GLN1XCvoBPGmMznxSDDyQInrkTKF0h6pkgNwPvFFK+Za/7EeVy4p9SD6ywIqvMqOSz5d4ZtqYnuxJugzUnUAuGBhAehqOSPD/vz3lh1Qbj45cV5C+6U2ZTEJaWQV3G7FtKon0vcXCqLPHppT4k9QPs8Jp0My2U4TWW4R15lZJZsRCT+8ro0Zer7iCdEPy3g/AiQX5exz+8viF3lMDYK4Mpn483dZOvOyUjB4buXmaAdDt9yP1D+/PXoFFimi0QsAZoyJ/7i5ZvzjWg0HxTQjGB6C0CcDmdNKfuUGyKARBabb6wpJPbirgkNcO43vBFN0lGfg+RZc4bVTVZ/7hOCGLmaq6LFRdE+ZCTrl/p5Gs+J38dfbYrUtJM579NI8uyYppf+0TaxYGnDsfpyyRVA8qoOCEaN7rsjUusS/w1a/kbGqqi/3AyAlfoP4QDdieFu66ba2+kFanwpKtaENFGdDFs9jkubdOw==', 1, '["notes:read","notes:write"]', '2026-12-31 05:18:42.183646+00', true, '2026-12-31 04:18:42.190903+00', NULL, 0, NULL, '2027-01-01 01:45:37.803582+00', NULL, NULL, '{}', 0, NULL, NULL);
INSERT INTO public.connections VALUES ('conn_0663e6518f2652db8488b6d90d5dd8', '2026-12-31 04:18:42.254199+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'myfiles', 'http://127.0.0.1:36059/mcp', 'files', 'connected', NULL, 2, 'none', 'v1.3fac7693d538.YUFKwW4ZW1SORQ9Y455A99niOetmwaoMQGA+CdORkoK9AbRO480f1iYBlPfgeFFQKOxc682KIvbfEEMkeTRGBUG9r93YEL9nncMMbjlqyI9V3sWSk9FzIWae0M96XJXWbwG0qy6Cia/r+gg+A1o5Y9XP4oDdWF2HaXr3lEfLiqPt7CL4uigElKIfCxRJEmk=', 'idn_0663e6518f266b56919871f60f50ef', 'http/2026-07-28', NULL, NULL, 1, '[]', NULL, false, NULL, NULL, 0, NULL, NULL, NULL, NULL, '{}', 0, NULL, NULL);
INSERT INTO public.connections VALUES ('conn_0663e6518fdd21cbbdfa0ef87db0fc', '2026-12-31 04:18:42.290987+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'hosted', 'http://127.0.0.1:44301/s/Zk3vQ9xT7bLm2RwY8nHc5JdP/mcp', 'http://127.0.0.1:44301', 'connected', NULL, 2, 'none', 'v1.3fac7693d538.p7BJOmUVStJA3SAzkj9TXpYsmmHwg1vSyZlFJZeq6J2h16a2TM1EwYRlAt/8j0PqY0lZO8wivhQLdmPu9qpc8AIMdg1Zn66tBRZEhNWWmlTG0GJXQjUtTBwBz7Eetx8baKPAww8K0mH/YGgQxh42DQcHFZQKBNgjBKNYVuOWHkW0R5rQo4UrbclHZuoKq8XMG8PKYIHQPTr/VzrPq4PMGGwVLDSbJTgdQfg=', 'idn_0663e6518fdd326f5ad3027b95f069', 'http/2026-07-28', NULL, NULL, 1, '[]', NULL, false, NULL, NULL, 0, NULL, NULL, NULL, NULL, '{}', 0, NULL, NULL);


INSERT INTO public.credentials VALUES ('key_0663e6518b2df0bd664094b3d083dd', '2026-12-31 04:18:41.96769+00', 'service', '02d16abe521266a739398fdc9222c8ae829337fe536c4cdb10cf26b3a9fcfbd0', '', 'DEPUTIZE_ADMIN_KEY', NULL, NULL, NULL, NULL, 'admin', '[]', NULL, NULL, NULL, NULL);
INSERT INTO public.credentials VALUES ('key_0663e651debf02e09986b3c1dc8915', '2026-12-31 04:18:47.444314+00', 'user', '42af8ba282f6b4892b81c5036172807dbc5229a9f40695edf53c96dce45262c4', 'dpz_uk_oXTw…', 'laptop', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, '["tools","runs","connections","usage"]', NULL, NULL, NULL, NULL);


INSERT INTO public.deployment VALUES ('deployment', '2026-12-31 04:18:41.45159+00', 'deputize_0663e651834dcbaa46ad624f3e87c2', 'v1.3fac7693d538.+2wfdN1L5fmMlZg2/ouP+n1eMk8vDBqrXZ9kUyet6PnAnO2Sk+Y=');


INSERT INTO public.events VALUES ('evt_0663e6519a0cf892a42cab2ce37974', '2026-12-31 04:18:42.942219+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.started', 'run_0663e651993b4f8befe1d4133c151e', 'sess_0663e6519968f446e0ef9d8022fec3', '{}', '{"model":"anthropic:claude-sonnet-4-6"}', NULL, 1, 1);
INSERT INTO public.events VALUES ('evt_0663e651c56610007a5b0f27fd5eed', '2026-12-31 04:18:45.783086+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651993b4f8befe1d4133c151e', 'sess_0663e6519968f446e0ef9d8022fec3', '{}', '{"attempt_id":"use_0663e6519c3cb58fd6f72bf369c398","text":"","content":[{"type":"tool_call","id":"call_60799c8395d94af6ba515050","name":"remember","arguments":{"text":"Ada likes tea."}}],"stop_reason":"tool_calls"}', NULL, 2, 2);
INSERT INTO public.events VALUES ('evt_0663e651c5f794741e2c93fcfdaa64', '2026-12-31 04:18:45.820339+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.started', 'run_0663e651993b4f8befe1d4133c151e', 'sess_0663e6519968f446e0ef9d8022fec3', '{}', '{"call_id":"call_0663e651c5a84cb203b9c4f47eab87","tool_call_id":"call_60799c8395d94af6ba515050","parent_call_id":null,"tool":"deputize.remember","arguments":{"text":"Ada likes tea."}}', NULL, 3, 3);
INSERT INTO public.events VALUES ('evt_0663e651c67a1231ca69793f715628', '2026-12-31 04:18:45.853737+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.result', 'run_0663e651993b4f8befe1d4133c151e', 'sess_0663e6519968f446e0ef9d8022fec3', '{}', '{"call_id":"call_0663e651c5a84cb203b9c4f47eab87","tool_call_id":"call_60799c8395d94af6ba515050","parent_call_id":null,"tool":"deputize.remember","status":"succeeded","result":{"content":[{"type":"text","text":"Remembered."}]},"error":null,"duration_ms":8}', NULL, 4, 4);
INSERT INTO public.events VALUES ('evt_0663e651c7116478611ac17f27a4f7', '2026-12-31 04:18:45.892478+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651993b4f8befe1d4133c151e', 'sess_0663e6519968f446e0ef9d8022fec3', '{}', '{"attempt_id":"use_0663e651c6bc9feff3fd88c73c7a32","text":"Remembered.","content":[{"type":"text","text":"Remembered."}],"stop_reason":"end"}', NULL, 5, 5);
INSERT INTO public.events VALUES ('evt_0663e651c7458567e991a499b65122', '2026-12-31 04:18:45.905825+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.finished', 'run_0663e651993b4f8befe1d4133c151e', 'sess_0663e6519968f446e0ef9d8022fec3', '{}', '{"status":"completed","output":"Remembered.","error":null,"usage":{"input_tokens":200,"output_tokens":40,"cache_read_tokens":0,"cache_write_tokens":0,"model_requests":2,"tool_calls":1,"cost_usd":"0.0012","unpriced_requests":0,"estimated":false}}', NULL, 6, 6);
INSERT INTO public.events VALUES ('evt_0663e651c80999ab637372b80746d2', '2026-12-31 04:18:45.956011+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.started', 'run_0663e651c7b041f68608f9e1d1c79f', 'sess_0663e651c7ccec71f312f69689bffa', '{}', '{"model":"anthropic:claude-sonnet-4-6"}', NULL, 7, 1);
INSERT INTO public.events VALUES ('evt_0663e651c8c38b9bb6ebdb29bc27dd', '2026-12-31 04:18:46.00362+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651c7b041f68608f9e1d1c79f', 'sess_0663e651c7ccec71f312f69689bffa', '{}', '{"attempt_id":"use_0663e651c863a715694be8a19a1466","text":"","content":[{"type":"tool_call","id":"call_f916a8b9f46b451cbed94647","name":"remember","arguments":{"text":"Ada works late."}}],"stop_reason":"tool_calls"}', NULL, 8, 2);
INSERT INTO public.events VALUES ('evt_0663e651c8fdf115ea718646ce310d', '2026-12-31 04:18:46.018559+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.started', 'run_0663e651c7b041f68608f9e1d1c79f', 'sess_0663e651c7ccec71f312f69689bffa', '{}', '{"call_id":"call_0663e651c8e561423ada83bbcaf035","tool_call_id":"call_f916a8b9f46b451cbed94647","parent_call_id":null,"tool":"deputize.remember","arguments":{"text":"Ada works late."}}', NULL, 9, 3);
INSERT INTO public.events VALUES ('evt_0663e651c92e528704f3a76562fccc', '2026-12-31 04:18:46.030947+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.result', 'run_0663e651c7b041f68608f9e1d1c79f', 'sess_0663e651c7ccec71f312f69689bffa', '{}', '{"call_id":"call_0663e651c8e561423ada83bbcaf035","tool_call_id":"call_f916a8b9f46b451cbed94647","parent_call_id":null,"tool":"deputize.remember","status":"succeeded","result":{"content":[{"type":"text","text":"Remembered."}]},"error":null,"duration_ms":4}', NULL, 10, 4);
INSERT INTO public.events VALUES ('evt_0663e651c99635facf1bd4900b5ace', '2026-12-31 04:18:46.057549+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651c7b041f68608f9e1d1c79f', 'sess_0663e651c7ccec71f312f69689bffa', '{}', '{"attempt_id":"use_0663e651c95bf39c0b71f96a260390","text":"Remembered.","content":[{"type":"text","text":"Remembered."}],"stop_reason":"end"}', NULL, 11, 5);
INSERT INTO public.events VALUES ('evt_0663e651c9a2be598a20765eb191c3', '2026-12-31 04:18:46.060752+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.finished', 'run_0663e651c7b041f68608f9e1d1c79f', 'sess_0663e651c7ccec71f312f69689bffa', '{}', '{"status":"completed","output":"Remembered.","error":null,"usage":{"input_tokens":200,"output_tokens":40,"cache_read_tokens":0,"cache_write_tokens":0,"model_requests":2,"tool_calls":1,"cost_usd":"0.0012","unpriced_requests":0,"estimated":false}}', NULL, 12, 6);
INSERT INTO public.events VALUES ('evt_0663e651ca45fb9e92a86d03f4f110', '2026-12-31 04:18:46.102546+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.started', 'run_0663e651c9ee4db34ea7ea52da995a', 'sess_0663e651ca0a11091fdf2ec6482f95', '{}', '{"model":"anthropic:claude-sonnet-4-6"}', NULL, 13, 1);
INSERT INTO public.events VALUES ('evt_0663e651cad6e1372d2bedd7768bd8', '2026-12-31 04:18:46.139641+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651c9ee4db34ea7ea52da995a', 'sess_0663e651ca0a11091fdf2ec6482f95', '{}', '{"attempt_id":"use_0663e651ca9ba8e083bfe5fad4348d","text":"","content":[{"type":"tool_call","id":"call_611d2a76519c44268ac318bb","name":"remember","arguments":{"text":"The old vault code is 1234."}}],"stop_reason":"tool_calls"}', NULL, 14, 2);
INSERT INTO public.events VALUES ('evt_0663e651cafb2056b23a82b469e4d6', '2026-12-31 04:18:46.148915+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.started', 'run_0663e651c9ee4db34ea7ea52da995a', 'sess_0663e651ca0a11091fdf2ec6482f95', '{}', '{"call_id":"call_0663e651cae59baf3b854233e9eabc","tool_call_id":"call_611d2a76519c44268ac318bb","parent_call_id":null,"tool":"deputize.remember","arguments":{"text":"The old vault code is 1234."}}', NULL, 15, 3);
INSERT INTO public.events VALUES ('evt_0663e651cb217c4ce5efb290089bbb', '2026-12-31 04:18:46.158726+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.result', 'run_0663e651c9ee4db34ea7ea52da995a', 'sess_0663e651ca0a11091fdf2ec6482f95', '{}', '{"call_id":"call_0663e651cae59baf3b854233e9eabc","tool_call_id":"call_611d2a76519c44268ac318bb","parent_call_id":null,"tool":"deputize.remember","status":"succeeded","result":{"content":[{"type":"text","text":"Remembered."}]},"error":null,"duration_ms":3}', NULL, 16, 4);
INSERT INTO public.events VALUES ('evt_0663e651cb89da86401a761886969d', '2026-12-31 04:18:46.185454+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651c9ee4db34ea7ea52da995a', 'sess_0663e651ca0a11091fdf2ec6482f95', '{}', '{"attempt_id":"use_0663e651cb4bee6ac0026622c1c265","text":"Remembered.","content":[{"type":"text","text":"Remembered."}],"stop_reason":"end"}', NULL, 17, 5);
INSERT INTO public.events VALUES ('evt_0663e651ccd235640d20e04372dfbd', '2026-12-31 04:18:46.269506+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.started', 'run_0663e651cbcbb1b1e785b1657a9f22', 'sess_0663e651cbda5e51b40bea8f160ada', '{}', '{"call_id":"call_0663e651ccb7393cb21a7676e04b7d","tool_call_id":"call_ec89c804792e4da59f93ea59","parent_call_id":null,"tool":"deputize.remember","arguments":{"text":"Ada lives in Lyon."}}', NULL, 21, 3);
INSERT INTO public.events VALUES ('evt_0663e651cb9a93572f5040f0d3a7af', '2026-12-31 04:18:46.189733+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.finished', 'run_0663e651c9ee4db34ea7ea52da995a', 'sess_0663e651ca0a11091fdf2ec6482f95', '{}', '{"status":"completed","output":"Remembered.","error":null,"usage":{"input_tokens":200,"output_tokens":40,"cache_read_tokens":0,"cache_write_tokens":0,"model_requests":2,"tool_calls":1,"cost_usd":"0.0012","unpriced_requests":0,"estimated":false}}', NULL, 18, 6);
INSERT INTO public.events VALUES ('evt_0663e651cc167f3926bf68b4c94ba3', '2026-12-31 04:18:46.221457+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.started', 'run_0663e651cbcbb1b1e785b1657a9f22', 'sess_0663e651cbda5e51b40bea8f160ada', '{}', '{"model":"anthropic:claude-sonnet-4-6"}', NULL, 19, 1);
INSERT INTO public.events VALUES ('evt_0663e651cca3164e32d2d7e6fc72d0', '2026-12-31 04:18:46.257455+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651cbcbb1b1e785b1657a9f22', 'sess_0663e651cbda5e51b40bea8f160ada', '{}', '{"attempt_id":"use_0663e651cc6a666aaab0870e945b52","text":"","content":[{"type":"tool_call","id":"call_ec89c804792e4da59f93ea59","name":"remember","arguments":{"text":"Ada lives in Lyon."}}],"stop_reason":"tool_calls"}', NULL, 20, 2);
INSERT INTO public.events VALUES ('evt_0663e651cd09679737a7ed56a1a5a8', '2026-12-31 04:18:46.283641+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.result', 'run_0663e651cbcbb1b1e785b1657a9f22', 'sess_0663e651cbda5e51b40bea8f160ada', '{}', '{"call_id":"call_0663e651ccb7393cb21a7676e04b7d","tool_call_id":"call_ec89c804792e4da59f93ea59","parent_call_id":null,"tool":"deputize.remember","status":"succeeded","result":{"content":[{"type":"text","text":"Remembered."}]},"error":null,"duration_ms":5}', NULL, 22, 4);
INSERT INTO public.events VALUES ('evt_0663e651cd72c47f5b6c7cd3627872', '2026-12-31 04:18:46.310622+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651cbcbb1b1e785b1657a9f22', 'sess_0663e651cbda5e51b40bea8f160ada', '{}', '{"attempt_id":"use_0663e651cd32a5053c0867b822ac83","text":"Remembered.","content":[{"type":"text","text":"Remembered."}],"stop_reason":"end"}', NULL, 23, 5);
INSERT INTO public.events VALUES ('evt_0663e651cd8167dbfd9638fc357f13', '2026-12-31 04:18:46.314364+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.finished', 'run_0663e651cbcbb1b1e785b1657a9f22', 'sess_0663e651cbda5e51b40bea8f160ada', '{}', '{"status":"completed","output":"Remembered.","error":null,"usage":{"input_tokens":200,"output_tokens":40,"cache_read_tokens":0,"cache_write_tokens":0,"model_requests":2,"tool_calls":1,"cost_usd":"0.0012","unpriced_requests":0,"estimated":false}}', NULL, 24, 6);
INSERT INTO public.events VALUES ('evt_0663e651ce2bd4df62a6ca9e57a171', '2026-12-31 04:18:46.357992+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'run.started', 'run_0663e651cdd8bfb1158ff78967c39d', 'sess_0663e651cdf085444118dcb005e6cc', '{}', '{"model":"anthropic:claude-sonnet-4-6"}', NULL, 1, 1);
INSERT INTO public.events VALUES ('evt_0663e651ceadd5203df53cbdf6c5cd', '2026-12-31 04:18:46.391277+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'message.completed', 'run_0663e651cdd8bfb1158ff78967c39d', 'sess_0663e651cdf085444118dcb005e6cc', '{}', '{"attempt_id":"use_0663e651ce7b7ba38318dde015a298","text":"","content":[{"type":"tool_call","id":"call_fc8879fa770643ff919054c2","name":"remember","arguments":{"text":"Bob likes coffee."}}],"stop_reason":"tool_calls"}', NULL, 2, 2);
INSERT INTO public.events VALUES ('evt_0663e651cf063ae84ccef00200b69d', '2026-12-31 04:18:46.413895+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'tool.result', 'run_0663e651cdd8bfb1158ff78967c39d', 'sess_0663e651cdf085444118dcb005e6cc', '{}', '{"call_id":"call_0663e651cec42709e093e951a14bbb","tool_call_id":"call_fc8879fa770643ff919054c2","parent_call_id":null,"tool":"deputize.remember","status":"succeeded","result":{"content":[{"type":"text","text":"Remembered."}]},"error":null,"duration_ms":4}', NULL, 4, 4);
INSERT INTO public.events VALUES ('evt_0663e651cf59975e1094a1e99f4206', '2026-12-31 04:18:46.435248+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'message.completed', 'run_0663e651cdd8bfb1158ff78967c39d', 'sess_0663e651cdf085444118dcb005e6cc', '{}', '{"attempt_id":"use_0663e651cf28a1ecc06c5492c69275","text":"Remembered.","content":[{"type":"text","text":"Remembered."}],"stop_reason":"end"}', NULL, 5, 5);
INSERT INTO public.events VALUES ('evt_0663e651cf6468d29bf85fae082482', '2026-12-31 04:18:46.438003+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'run.finished', 'run_0663e651cdd8bfb1158ff78967c39d', 'sess_0663e651cdf085444118dcb005e6cc', '{}', '{"status":"completed","output":"Remembered.","error":null,"usage":{"input_tokens":200,"output_tokens":40,"cache_read_tokens":0,"cache_write_tokens":0,"model_requests":2,"tool_calls":1,"cost_usd":"0.0012","unpriced_requests":0,"estimated":false}}', NULL, 6, 6);
INSERT INTO public.events VALUES ('evt_0663e651d1800076c39f4a071b26da', '2026-12-31 04:18:46.576143+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'approval.decided', NULL, NULL, '{}', '{"id":"apr_0663e651d0c9c0b699b9f864435b7c","user":"ada","team":"acme","created_at":"2026-12-31T04:18:46.530552Z","run_id":null,"session_id":null,"call_id":"call_0663e651d065f654a33e7edcdb4563","tool":"hosted.write_note","arguments":{"key":"remembered","text":"hello"},"requested_arguments":null,"reason":"No rule applies, and the tool may change something, so a person must approve the call.","approver":"user","can_remember":true,"status":"approved","expires_at":"2036-12-28T04:18:46.529510Z","decided_by":"ada","decided_at":"2026-12-31T04:18:46.575842Z","note":null,"remember":"always","metadata":{},"approval_id":"apr_0663e651d0c9c0b699b9f864435b7c"}', NULL, 26, NULL);
INSERT INTO public.events VALUES ('evt_0663e651d3e420c4fe6cb3d3d57073', '2026-12-31 04:18:46.732849+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.started', 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', '{}', '{"call_id":"call_0663e651d3bc08b9841c2242c995dc","tool_call_id":"call_aa95f08ce2164f59a24117a0","parent_call_id":null,"tool":"myfiles.write_note","arguments":{"key":"run","text":"hello"}}', NULL, 29, 3);
INSERT INTO public.events VALUES ('evt_0663e651d4ed2cf6405e317a93d096', '2026-12-31 04:18:46.800693+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'approval.requested', 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', '{}', '{"id":"apr_0663e651d4eb45f1c8006c38e1e0e4","user":"ada","team":"acme","created_at":"2026-12-31T04:18:46.800343Z","run_id":"run_0663e651d284e496ccadaa95508327","session_id":"sess_0663e651d29ace265609da55bb56e8","call_id":"call_0663e651d4bb266dda1f29890e2e0e","tool":"notes.write_note","arguments":{"key":"run","text":"hello"},"requested_arguments":null,"reason":"No rule applies, and the tool may change something, so a person must approve the call.","approver":"user","can_remember":true,"status":"pending","expires_at":"2036-12-28T04:18:46.800226Z","decided_by":null,"decided_at":null,"note":null,"remember":null,"metadata":{},"approval_id":"apr_0663e651d4eb45f1c8006c38e1e0e4"}', NULL, 32, 6);
INSERT INTO public.events VALUES ('evt_0663e651d5638d118b2c18fa7989bd', '2026-12-31 04:18:46.831012+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.waiting', 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', '{}', '{"status":"awaiting_approval","waiting_on":[{"type":"approval","call_id":"call_0663e651d4bb266dda1f29890e2e0e","run_id":"run_0663e651d284e496ccadaa95508327","tool":"notes.write_note","tool_call_id":"call_37dcdb6675a34c87ab3574d8","arguments":{"key":"run","text":"hello"},"by_host":false,"approval_id":"apr_0663e651d4eb45f1c8006c38e1e0e4","connection_id":"conn_0663e6518cd1c084389fd11a6f84d7","key":null,"prompt":null,"schema":null,"url":null,"expires_at":"2036-12-28T04:18:46.800226Z"}]}', NULL, 33, 7);
INSERT INTO public.events VALUES ('evt_0663e651ced941966c4e99987b798a', '2026-12-31 04:18:46.402384+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'tool.started', 'run_0663e651cdd8bfb1158ff78967c39d', 'sess_0663e651cdf085444118dcb005e6cc', '{}', '{"call_id":"call_0663e651cec42709e093e951a14bbb","tool_call_id":"call_fc8879fa770643ff919054c2","parent_call_id":null,"tool":"deputize.remember","arguments":{"text":"Bob likes coffee."}}', NULL, 3, 3);
INSERT INTO public.events VALUES ('evt_0663e651d0d5d5c774236dd2556aa8', '2026-12-31 04:18:46.532589+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'approval.requested', NULL, NULL, '{}', '{"id":"apr_0663e651d0c9c0b699b9f864435b7c","user":"ada","team":"acme","created_at":"2026-12-31T04:18:46.530552Z","run_id":null,"session_id":null,"call_id":"call_0663e651d065f654a33e7edcdb4563","tool":"hosted.write_note","arguments":{"key":"remembered","text":"hello"},"requested_arguments":null,"reason":"No rule applies, and the tool may change something, so a person must approve the call.","approver":"user","can_remember":true,"status":"pending","expires_at":"2036-12-28T04:18:46.529510Z","decided_by":null,"decided_at":null,"note":null,"remember":null,"metadata":{},"approval_id":"apr_0663e651d0c9c0b699b9f864435b7c"}', NULL, 25, NULL);
INSERT INTO public.events VALUES ('evt_0663e651d2f5f2fd845659609bcbea', '2026-12-31 04:18:46.671936+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.started', 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', '{}', '{"model":"anthropic:claude-sonnet-4-6"}', NULL, 27, 1);
INSERT INTO public.events VALUES ('evt_0663e651d39c974eb7ba0906264709', '2026-12-31 04:18:46.714545+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', '{}', '{"attempt_id":"use_0663e651d35b5bd3507aac8a003875","text":"","content":[{"type":"tool_call","id":"call_aa95f08ce2164f59a24117a0","name":"myfiles__write_note","arguments":{"key":"run","text":"hello"}}],"stop_reason":"tool_calls"}', NULL, 28, 2);
INSERT INTO public.events VALUES ('evt_0663e651d4218faed377f658219946', '2026-12-31 04:18:46.748581+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.result', 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', '{}', '{"call_id":"call_0663e651d3bc08b9841c2242c995dc","tool_call_id":"call_aa95f08ce2164f59a24117a0","parent_call_id":null,"tool":"myfiles.write_note","status":"succeeded","result":{"resultType":"complete","content":[{"type":"text","text":"Saved."}]},"error":null,"duration_ms":4}', NULL, 30, 4);
INSERT INTO public.events VALUES ('evt_0663e651d4a5de8af3ca74242c087c', '2026-12-31 04:18:46.782452+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', '{}', '{"attempt_id":"use_0663e651d460ef3ec479127a7ea8d6","text":"","content":[{"type":"tool_call","id":"call_37dcdb6675a34c87ab3574d8","name":"notes__write_note","arguments":{"key":"run","text":"hello"}}],"stop_reason":"tool_calls"}', NULL, 31, 5);
INSERT INTO public.events VALUES ('evt_0663e651d6bc08cc893e4b0d0d55dc', '2026-12-31 04:18:46.919193+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.started', 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', '{}', '{"call_id":"call_0663e651d6a1afa079975acfbf44f7","tool_call_id":"call_7b31d37c8169419a8c691b3a","parent_call_id":null,"tool":"deputize.run_code","arguments":{"code":"await myfiles__write_note(key=\"program\", text=\"before the wait\")\nkept = 6 * 7\nawait notes__write_note(key=\"program\", text=f\"after the wait: {kept}\")\nkept\n"}}', NULL, 36, 3);
INSERT INTO public.events VALUES ('evt_0663e651d8cb9b02ae8e38381bb439', '2026-12-31 04:18:47.054253+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.started', 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', '{}', '{"call_id":"call_0663e651d8ac972dfa27674027b475","tool_call_id":null,"parent_call_id":"call_0663e651d6a1afa079975acfbf44f7","tool":"myfiles.write_note","arguments":{"key":"program","text":"before the wait"}}', NULL, 37, 4);
INSERT INTO public.events VALUES ('evt_0663e651db01690d3cd3abb0ecfba2', '2026-12-31 04:18:47.199098+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.started', 'run_0663e651d9c742b17b6a245ee3924b', 'sess_0663e651d9e98f36c77ec6e3e0887c', '{}', '{"call_id":"call_0663e651dadb66b93cb813e5d2a60f","tool_call_id":"call_77968b84297944b98161e886","parent_call_id":null,"tool":"deputize.delegate","arguments":{"agent":"clerk","task":"[[\"notes__write_note\", {\"key\": \"child\", \"text\": \"hello\"}]]"}}', NULL, 43, 3);
INSERT INTO public.events VALUES ('evt_0663e651db976e06c68487716e76bf', '2026-12-31 04:18:47.237512+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.waiting', 'run_0663e651d9c742b17b6a245ee3924b', 'sess_0663e651d9e98f36c77ec6e3e0887c', '{}', '{"status":"awaiting_children","waiting_on":[]}', NULL, 45, 5);
INSERT INTO public.events VALUES ('evt_0663e651dc64fd7872530420977c35', '2026-12-31 04:18:47.29012+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'approval.requested', 'run_0663e651db329163348c797dc36b45', 'sess_0663e651db322cb6c453bca2f058bd', '{}', '{"id":"apr_0663e651dc630311c54971d39ef84a","user":"ada","team":"acme","created_at":"2026-12-31T04:18:47.289737Z","run_id":"run_0663e651db329163348c797dc36b45","session_id":"sess_0663e651db322cb6c453bca2f058bd","call_id":"call_0663e651dc44a64488fd6df2bd0b01","tool":"notes.write_note","arguments":{"key":"child","text":"hello"},"requested_arguments":null,"reason":"No rule applies, and the tool may change something, so a person must approve the call.","approver":"user","can_remember":true,"status":"pending","expires_at":"2036-12-28T04:18:47.289631Z","decided_by":null,"decided_at":null,"note":null,"remember":null,"metadata":{},"approval_id":"apr_0663e651dc630311c54971d39ef84a"}', '{"root_run_id":"run_0663e651d9c742b17b6a245ee3924b","parent_run_id":"run_0663e651d9c742b17b6a245ee3924b","parent_call_id":"call_0663e651dadb66b93cb813e5d2a60f","agent":"clerk"}', 48, 3);
INSERT INTO public.events VALUES ('evt_0663e651dde5d725855b0899e7a9e9', '2026-12-31 04:18:47.388645+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.started', 'run_0663e651dcd0cef8191133d2f2ec04', 'sess_0663e651dcdd579cd8da3a93f082d4', '{}', '{"call_id":"call_0663e651ddc353939f471b9ba89b7a","tool_call_id":"call_409d5569d8be4767a359c13f","parent_call_id":null,"tool":"deputize.ask_user","arguments":{"question":"Which colour?"}}', NULL, 53, 3);
INSERT INTO public.events VALUES ('evt_0663e651de1e83f5a4891f720fcf63', '2026-12-31 04:18:47.40316+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.waiting', 'run_0663e651dcd0cef8191133d2f2ec04', 'sess_0663e651dcdd579cd8da3a93f082d4', '{}', '{"status":"awaiting_input","waiting_on":[{"type":"input","call_id":"call_0663e651ddc353939f471b9ba89b7a","run_id":"run_0663e651dcd0cef8191133d2f2ec04","tool":"deputize.ask_user","tool_call_id":"call_409d5569d8be4767a359c13f","arguments":{"question":"Which colour?"},"by_host":false,"approval_id":null,"connection_id":null,"key":"answer","prompt":"Which colour?","schema":{"type":"object","properties":{"answer":{"type":"string"}},"required":["answer"]},"url":null,"expires_at":"2036-12-28T04:18:47.394648Z"}]}', NULL, 54, 4);
INSERT INTO public.events VALUES ('evt_0663e651d5f8effa04c4800463fb8b', '2026-12-31 04:18:46.869252+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.started', 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', '{}', '{"model":"anthropic:claude-sonnet-4-6"}', NULL, 34, 1);
INSERT INTO public.events VALUES ('evt_0663e651d68c3549ba857323ccc08f', '2026-12-31 04:18:46.906955+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', '{}', '{"attempt_id":"use_0663e651d6537670c8737dc1409c8e","text":"","content":[{"type":"tool_call","id":"call_7b31d37c8169419a8c691b3a","name":"run_code","arguments":{"code":"await myfiles__write_note(key=\"program\", text=\"before the wait\")\nkept = 6 * 7\nawait notes__write_note(key=\"program\", text=f\"after the wait: {kept}\")\nkept\n"}}],"stop_reason":"tool_calls"}', NULL, 35, 2);
INSERT INTO public.events VALUES ('evt_0663e651d8ee0f7dca8ddccae456d8', '2026-12-31 04:18:47.063073+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'tool.result', 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', '{}', '{"call_id":"call_0663e651d8ac972dfa27674027b475","tool_call_id":null,"parent_call_id":"call_0663e651d6a1afa079975acfbf44f7","tool":"myfiles.write_note","status":"succeeded","result":{"resultType":"complete","content":[{"type":"text","text":"Saved."}]},"error":null,"duration_ms":2}', NULL, 38, 5);
INSERT INTO public.events VALUES ('evt_0663e651d95cee4f11b3ec985057ba', '2026-12-31 04:18:47.091451+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'approval.requested', 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', '{}', '{"id":"apr_0663e651d95ac9f0f5d81d3b454f15","user":"ada","team":"acme","created_at":"2026-12-31T04:18:47.091042Z","run_id":"run_0663e651d59f2581ef5cd184e0ae15","session_id":"sess_0663e651d5b1e5652fb06b7602ee0c","call_id":"call_0663e651d9409ad7c0df980804deda","tool":"notes.write_note","arguments":{"key":"program","text":"after the wait: 42"},"requested_arguments":null,"reason":"No rule applies, and the tool may change something, so a person must approve the call.","approver":"user","can_remember":true,"status":"pending","expires_at":"2036-12-28T04:18:47.090921Z","decided_by":null,"decided_at":null,"note":null,"remember":null,"metadata":{},"approval_id":"apr_0663e651d95ac9f0f5d81d3b454f15"}', NULL, 39, 6);
INSERT INTO public.events VALUES ('evt_0663e651d99aedf792228e44d8a118', '2026-12-31 04:18:47.107332+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.waiting', 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', '{}', '{"status":"awaiting_approval","waiting_on":[{"type":"approval","call_id":"call_0663e651d9409ad7c0df980804deda","run_id":"run_0663e651d59f2581ef5cd184e0ae15","tool":"notes.write_note","tool_call_id":null,"arguments":{"key":"program","text":"after the wait: 42"},"by_host":false,"approval_id":"apr_0663e651d95ac9f0f5d81d3b454f15","connection_id":"conn_0663e6518cd1c084389fd11a6f84d7","key":null,"prompt":null,"schema":null,"url":null,"expires_at":"2036-12-28T04:18:47.090921Z"}]}', NULL, 40, 7);
INSERT INTO public.events VALUES ('evt_0663e651da321c0affbb0ee1cd97f7', '2026-12-31 04:18:47.146037+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.started', 'run_0663e651d9c742b17b6a245ee3924b', 'sess_0663e651d9e98f36c77ec6e3e0887c', '{}', '{"model":"anthropic:claude-sonnet-4-6"}', NULL, 41, 1);
INSERT INTO public.events VALUES ('evt_0663e651dac868f5ea94cf8647aa8d', '2026-12-31 04:18:47.184511+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651d9c742b17b6a245ee3924b', 'sess_0663e651d9e98f36c77ec6e3e0887c', '{}', '{"attempt_id":"use_0663e651da7f16f5f27774af6308d4","text":"","content":[{"type":"tool_call","id":"call_77968b84297944b98161e886","name":"delegate","arguments":{"agent":"clerk","task":"[[\"notes__write_note\", {\"key\": \"child\", \"text\": \"hello\"}]]"}}],"stop_reason":"tool_calls"}', NULL, 42, 2);
INSERT INTO public.events VALUES ('evt_0663e651db4685221f709a3bf5d7b9', '2026-12-31 04:18:47.216796+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'child.started', 'run_0663e651d9c742b17b6a245ee3924b', 'sess_0663e651d9e98f36c77ec6e3e0887c', '{}', '{"child_run_id":"run_0663e651db329163348c797dc36b45","call_id":"call_0663e651dadb66b93cb813e5d2a60f","agent":"clerk","background":false}', NULL, 44, 4);
INSERT INTO public.events VALUES ('evt_0663e651dbb334ca7fbc4b12aaee16', '2026-12-31 04:18:47.244615+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.started', 'run_0663e651db329163348c797dc36b45', 'sess_0663e651db322cb6c453bca2f058bd', '{}', '{"model":"anthropic:claude-sonnet-4-6"}', '{"root_run_id":"run_0663e651d9c742b17b6a245ee3924b","parent_run_id":"run_0663e651d9c742b17b6a245ee3924b","parent_call_id":"call_0663e651dadb66b93cb813e5d2a60f","agent":"clerk"}', 46, 1);
INSERT INTO public.events VALUES ('evt_0663e651dc3538b4ebd3e8a7fa0041', '2026-12-31 04:18:47.277902+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651db329163348c797dc36b45', 'sess_0663e651db322cb6c453bca2f058bd', '{}', '{"attempt_id":"use_0663e651dc0ad342d604031afcbc1d","text":"","content":[{"type":"tool_call","id":"call_c15407efe738414b91548fc6","name":"notes__write_note","arguments":{"key":"child","text":"hello"}}],"stop_reason":"tool_calls"}', '{"root_run_id":"run_0663e651d9c742b17b6a245ee3924b","parent_run_id":"run_0663e651d9c742b17b6a245ee3924b","parent_call_id":"call_0663e651dadb66b93cb813e5d2a60f","agent":"clerk"}', 47, 2);
INSERT INTO public.events VALUES ('evt_0663e651dc8d8cc597c37624fe4753', '2026-12-31 04:18:47.300508+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.waiting', 'run_0663e651db329163348c797dc36b45', 'sess_0663e651db322cb6c453bca2f058bd', '{}', '{"status":"awaiting_approval","waiting_on":[{"type":"approval","call_id":"call_0663e651dc44a64488fd6df2bd0b01","run_id":"run_0663e651db329163348c797dc36b45","tool":"notes.write_note","tool_call_id":"call_c15407efe738414b91548fc6","arguments":{"key":"child","text":"hello"},"by_host":false,"approval_id":"apr_0663e651dc630311c54971d39ef84a","connection_id":"conn_0663e6518cd1c084389fd11a6f84d7","key":null,"prompt":null,"schema":null,"url":null,"expires_at":"2036-12-28T04:18:47.289631Z"}]}', '{"root_run_id":"run_0663e651d9c742b17b6a245ee3924b","parent_run_id":"run_0663e651d9c742b17b6a245ee3924b","parent_call_id":"call_0663e651dadb66b93cb813e5d2a60f","agent":"clerk"}', 49, 4);
INSERT INTO public.events VALUES ('evt_0663e651dc9b89744e5cbf381c5e2a', '2026-12-31 04:18:47.304089+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.waiting', 'run_0663e651d9c742b17b6a245ee3924b', 'sess_0663e651d9e98f36c77ec6e3e0887c', '{}', '{"status":"awaiting_children","waiting_on":[{"type":"approval","call_id":"call_0663e651dc44a64488fd6df2bd0b01","run_id":"run_0663e651db329163348c797dc36b45","tool":"notes.write_note","tool_call_id":"call_c15407efe738414b91548fc6","arguments":{"key":"child","text":"hello"},"by_host":false,"approval_id":"apr_0663e651dc630311c54971d39ef84a","connection_id":"conn_0663e6518cd1c084389fd11a6f84d7","key":null,"prompt":null,"schema":null,"url":null,"expires_at":"2036-12-28T04:18:47.289631Z"}]}', NULL, 50, 6);
INSERT INTO public.events VALUES ('evt_0663e651dd17e0bdc16cb7b3bc6629', '2026-12-31 04:18:47.335921+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run.started', 'run_0663e651dcd0cef8191133d2f2ec04', 'sess_0663e651dcdd579cd8da3a93f082d4', '{}', '{"model":"anthropic:claude-sonnet-4-6"}', NULL, 51, 1);
INSERT INTO public.events VALUES ('evt_0663e651ddaefcacb24f16937841a3', '2026-12-31 04:18:47.374616+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'message.completed', 'run_0663e651dcd0cef8191133d2f2ec04', 'sess_0663e651dcdd579cd8da3a93f082d4', '{}', '{"attempt_id":"use_0663e651dd61664a3fd8ec67772ee8","text":"","content":[{"type":"tool_call","id":"call_409d5569d8be4767a359c13f","name":"ask_user","arguments":{"question":"Which colour?"}}],"stop_reason":"tool_calls"}', NULL, 52, 2);
INSERT INTO public.events VALUES ('evt_0663e651de6970655f5cef778f5a0c', '2026-12-31 04:18:47.422326+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'approval.requested', NULL, NULL, '{}', '{"id":"apr_0663e651de677a65f6b9f4a047eeda","user":"ada","team":"acme","created_at":"2026-12-31T04:18:47.421997Z","run_id":null,"session_id":null,"call_id":"call_0663e651de4a62baaa93d507149b55","tool":"notes.write_note","arguments":{"key":"call","text":"hello"},"requested_arguments":null,"reason":"No rule applies, and the tool may change something, so a person must approve the call.","approver":"user","can_remember":true,"status":"pending","expires_at":"2036-12-28T04:18:47.421844Z","decided_by":null,"decided_at":null,"note":null,"remember":null,"metadata":{},"approval_id":"apr_0663e651de677a65f6b9f4a047eeda"}', NULL, 55, NULL);


INSERT INTO public.files VALUES ('file_0663e651d03d2b8d8ee6170a33fd31', '2026-12-31 04:18:46.493542+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'sess_0663e6519968f446e0ef9d8022fec3', 'plan.txt', 9, '591588f135b7aff888a1b0d038a151835b3b582a9d69a284f6b372a984212144', '2026-12-31 04:18:46.493509+00', '\x53746570206f6e652e');


INSERT INTO public.last_commits VALUES ('wri_0663e6517b6a1700a615b0c18f9603.3', '2026-12-31 04:18:47.419302+00', 136);
INSERT INTO public.last_commits VALUES ('wri_0663e6517b6a1700a615b0c18f9603.1', '2026-12-31 04:18:47.564667+00', 139);
INSERT INTO public.last_commits VALUES ('wri_0663e6517b6a1700a615b0c18f9603.0', '2026-12-31 04:18:48.05241+00', 140);
INSERT INTO public.last_commits VALUES ('wri_0663e6517b6a1700a615b0c18f9603.2', '2026-12-31 04:18:46.433377+00', 86);


INSERT INTO public.ledger_chains VALUES ('usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 59, '22bde09147a1a1f7593d4cc0d7782fcb0b14f3145e83fdb668cbca096c9a2538', '2026-12-31 04:18:47.446528+00');
INSERT INTO public.ledger_chains VALUES ('usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 10, 'e08fb1f7b8de58ac8ea5496f014ba132e7504c965a49553cc1cf992679d3bc2f', '2026-12-31 04:18:46.440792+00');
INSERT INTO public.ledger_chains VALUES ('team_0663e6518cb3b3c31e9c25444d1be9', NULL, 'team_0663e6518cb3b3c31e9c25444d1be9', 2, 'e21a520b500dc066363c7c2255026e7be986a7a94977748b1eef27e98a49266a', '2026-12-31 04:18:42.865713+00');
INSERT INTO public.ledger_chains VALUES ('deployment', NULL, NULL, 6, 'dd841ffaff0767bc6cfa30ed8b450b9988be90dfb61144844bf1c4cf34ddcef0', '2026-12-31 04:18:42.881273+00');


INSERT INTO public.ledger_entries VALUES ('led_0663e6518bb8c5589f4a3da737e49a', '2026-12-31 04:18:42.00313+00', 'deployment', 1, 'key.created', 'ca8652280d44b3f01009a99f4735930474d22a32429a50ad8bb087bc8c0d4262', NULL, NULL, NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6518bb8c5589f4a3da737e49a","chain":"deployment","step":1,"kind":"key.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.003130Z","actor":"deputize","actor_class":"system","payload":{"facts":{"key_id":"key_0663e6518b2df0bd664094b3d083dd","key_kind":"service","role":"admin","scopes":[]},"digests":{}},"prev_hash":"0000000000000000000000000000000000000000000000000000000000000000","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"ca8652280d44b3f01009a99f4735930474d22a32429a50ad8bb087bc8c0d4262","signature":"11ada9e75427dfbf7c3cff32bbc797ccbfc25747547fb1021b5ac966d783b8f3b676e0d45fcb881fbb436c2ea44751425359903ebc8570472b540b4f57f99800"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6518cc3eed7bd5f48f1744c6f', '2026-12-31 04:18:42.071481+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 1, 'user.created', 'b39cb73c6f08ac6d963e6fc87ff8505eff2b3ea81bb42291035ecb7788c0eb3c', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6518cc3eed7bd5f48f1744c6f","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":1,"kind":"user.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.071481Z","actor":"key_0663e6518b2df0bd664094b3d083dd","actor_class":"admin","payload":{"facts":{"role":"member","disabled":false},"digests":{}},"prev_hash":"0000000000000000000000000000000000000000000000000000000000000000","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"b39cb73c6f08ac6d963e6fc87ff8505eff2b3ea81bb42291035ecb7788c0eb3c","signature":"7cc8ed04cd2d7f545eea5117917220d1d95a529622d4da55d3b562b46c5af27d8b68af9ceb6ab7fe4c447fbdc3247bb5cd06aa67b9dd943f63b405b0ebf3ce04"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6518dc1b60d09ad79dc076fe0', '2026-12-31 04:18:42.136496+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 2, 'connection.created', '35101f78b982d87acc721cb5f6f67c72d1580288bd0c11523e36eed874394d93', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6518dc1b60d09ad79dc076fe0","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":2,"kind":"connection.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.136496Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"connection_id":"conn_0663e6518cd1c084389fd11a6f84d7","auth_type":"oauth"},"digests":{"name":"cd1869607b76f4176bf15bf62df33c03b11d9d396cdfb608ee287348137f4396","server":"64b3704472a1d6fe49c1dd3782c633b52c108f7fd16a504ae1c62316095bbcc9","scopes":"1f7e5e6f11967dcfbad2413680f69d3b9d935d5ca68e2067454138da8e35ee68"}},"prev_hash":"b39cb73c6f08ac6d963e6fc87ff8505eff2b3ea81bb42291035ecb7788c0eb3c","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"35101f78b982d87acc721cb5f6f67c72d1580288bd0c11523e36eed874394d93","signature":"641d79c346d3889ad943d6d100360b188200ea59a0c14a6776dae30a71b447cd106e14fa3701d0dc20a040c16971f864a187ad228fff58f94189b9be16d0640b"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6518ef50fcda394a230e2f713', '2026-12-31 04:18:42.215176+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 3, 'connection.connected', '1a412ce9bb0abb51e3b1e0ae757e07549f39b8a0af9f9f50f97fbbce70bebc3c', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6518ef50fcda394a230e2f713","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":3,"kind":"connection.connected","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.215176Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"connection_id":"conn_0663e6518cd1c084389fd11a6f84d7","auth_type":"oauth"},"digests":{"name":"9b0588112171fb326911730867a6519324cfe38c0ecef7e8e3ab74488d609c82","server":"cd4cace16fdc1f3c71b8674c4c22069a0f56290ca43e7cce4c6becfa35d7a66b","scopes":"abca9106f1af6d7e64ae7f718d2b20455ef4869cbae4e3c73ca67b2ae0ccc006"}},"prev_hash":"35101f78b982d87acc721cb5f6f67c72d1580288bd0c11523e36eed874394d93","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"1a412ce9bb0abb51e3b1e0ae757e07549f39b8a0af9f9f50f97fbbce70bebc3c","signature":"6adc943e5ac74b6c9e73ff1286a14b9ab83427eacaeaad8c1206d6aa5f2680b50200fdc97deba7b87a799fbf99f60d1a8622937812bd1216adaa3ebaceb47d03"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6518fa76dc0b5856aadc9d296', '2026-12-31 04:18:42.260837+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 4, 'connection.created', '15482007044bf05802eca0bb4bd46b7a1c87c512935284f3e06e2fea6c335ab5', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6518fa76dc0b5856aadc9d296","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":4,"kind":"connection.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.260837Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"connection_id":"conn_0663e6518f2652db8488b6d90d5dd8","auth_type":"none"},"digests":{"name":"10ed6229541ad73ed7a2bc5e9ce00d591b9b7ed3bc39fe920424a33f22822e88","server":"430bf1d618d60c6c8e2b9f67e185ee1120ee3aa8766d61d307a98ff3b88491c5","scopes":"f30b4f0a9e52856423a324e44c719d1bb65412b764564a2daef76d2a7e64077a"}},"prev_hash":"1a412ce9bb0abb51e3b1e0ae757e07549f39b8a0af9f9f50f97fbbce70bebc3c","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"15482007044bf05802eca0bb4bd46b7a1c87c512935284f3e06e2fea6c335ab5","signature":"c76f48c9c49270f5361920d0d0bf2ceb71c94a669e8f66b07f2789a4261068a9c323b593b4c3ca3b519dd5487b186b44571db74bcd80ac18b21906a20bfb6706"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6518fa894a99e58b2129bfeae', '2026-12-31 04:18:42.261136+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 5, 'connection.connected', '941413f138c08af391d6af65728c02f7f4d99d3792131dfca8edd9717299e8ac', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6518fa894a99e58b2129bfeae","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":5,"kind":"connection.connected","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.261136Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"connection_id":"conn_0663e6518f2652db8488b6d90d5dd8","auth_type":"none"},"digests":{"name":"4c5922e29e26895f26b205f6bc9904410c71ff5e734ca25e08041222d0c21949","server":"45c3c33bb04a7f7b27afde13ed8b20f737b3b16dd40d17f9fa2a89c83923b5e1","scopes":"b9871942aa323162a1f15626bf28b1e102873498ad1880657385abad292ad5a6"}},"prev_hash":"15482007044bf05802eca0bb4bd46b7a1c87c512935284f3e06e2fea6c335ab5","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"941413f138c08af391d6af65728c02f7f4d99d3792131dfca8edd9717299e8ac","signature":"62994156f46182c0ef5b4b623aefea6859c9b8442601b3201b59bf10ea3c5859651c4417ebc4e4448c2aaec54bdf1bc92d48d0ef299e42ed9b9a2c17e9212a00"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651903c50311c5298c2d4fb06', '2026-12-31 04:18:42.298946+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 6, 'connection.created', '14b0314100dcb4feb0e323209d961f3e89eadbf5c85b8c3bdd705ae1d910f439', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651903c50311c5298c2d4fb06","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":6,"kind":"connection.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.298946Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"connection_id":"conn_0663e6518fdd21cbbdfa0ef87db0fc","auth_type":"none"},"digests":{"name":"6230723f80bbf6ab3fe13adebaffad7515a32b5c1c0bc9bbb3a37c47f49b89a5","server":"9b778de537c90e16cba10d33a15086df394f4778550fe08681b6d8324fe7deee","scopes":"21c1187e8665e9f1f1243b382bab8796bfbc181745fa329b1d275c917beca1c1"}},"prev_hash":"941413f138c08af391d6af65728c02f7f4d99d3792131dfca8edd9717299e8ac","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"14b0314100dcb4feb0e323209d961f3e89eadbf5c85b8c3bdd705ae1d910f439","signature":"d810c66f7175a9fddd5772e670a59ceced55b106f545c33955ac9fd53d1de39de6097ce5618654ea2b7a0bf0cfc6332a3c45b43c6c262c06132ceeb128f12e03"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651903dac5dda5d7d3859d97a', '2026-12-31 04:18:42.299302+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 7, 'connection.connected', '645649d8a5ffae8927a263778af827e6c8354a5db784ec8ef26f91a50b75794d', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651903dac5dda5d7d3859d97a","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":7,"kind":"connection.connected","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.299302Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"connection_id":"conn_0663e6518fdd21cbbdfa0ef87db0fc","auth_type":"none"},"digests":{"name":"232fa8e423a5e14888369bf4ab74d9f0511636b6a2653b802d653a7c2712c338","server":"39b4622d171f4ed9128b3051257d4bfb31e3b7cc7dd1b51b45b7924f0f840bd2","scopes":"3b5f875e486c3ecaaf75d30097c27889a0df4314653e08ba75ef58660cb48fcf"}},"prev_hash":"14b0314100dcb4feb0e323209d961f3e89eadbf5c85b8c3bdd705ae1d910f439","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"645649d8a5ffae8927a263778af827e6c8354a5db784ec8ef26f91a50b75794d","signature":"36da9a948e63c8020a9e3d1dc65df2ca2cb45415abfef434df32571c377d378b98ef028a07b9fb227f9d4ddb19ff21dda5fb8b15a30080323ae7d392b3de2c00"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65190bee3ba30b1ae4459b606', '2026-12-31 04:18:42.332381+00', 'usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 1, 'user.created', 'bffcecdf4131244913591a6637a525b1270ddfb22f50722a07da627d534c7f23', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65190bee3ba30b1ae4459b606","chain":"usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9","step":1,"kind":"user.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.332381Z","actor":"key_0663e6518b2df0bd664094b3d083dd","actor_class":"admin","payload":{"facts":{"role":"member","disabled":false},"digests":{}},"prev_hash":"0000000000000000000000000000000000000000000000000000000000000000","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"bffcecdf4131244913591a6637a525b1270ddfb22f50722a07da627d534c7f23","signature":"0c5ec0768dc2c5576bc302af81c7a7feb6c61386df9ad7def17bf5c9d1160a384d364de95a2e29b014bde040d9c2955c792b88eece23b6a223205d7c01556700"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6519117f0c9160b8b92bd0cac', '2026-12-31 04:18:42.355175+00', 'usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 2, 'connection.created', '96815b39e80c9381df7314dfe195f18ac9cf7a782cbf5650dac4f885e630a092', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6519117f0c9160b8b92bd0cac","chain":"usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9","step":2,"kind":"connection.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.355175Z","actor":"usr_0663e65190b3954dc27b77f3ece845","actor_class":"user","payload":{"facts":{"connection_id":"conn_0663e65190caa365b4f99fe6c5030b","auth_type":"none"},"digests":{"name":"803cfbc9e8e67a75b47626b3c00bd72499e0b3ec9dd08ac538936a7d48117774","server":"4602dddf95a5dbc86bbe6e1c717d364b674f582f617af2b16625f4e4a48e025d","scopes":"ad852ff3643eb5a0586cf829900071ac53ea09c9362d33b3daee300c9ad55a7c"}},"prev_hash":"bffcecdf4131244913591a6637a525b1270ddfb22f50722a07da627d534c7f23","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"96815b39e80c9381df7314dfe195f18ac9cf7a782cbf5650dac4f885e630a092","signature":"45975d2bf2a7f7a0584d49098a4fb67648b13c77b931b99f1168a72fb17b75d2d0088bf74903c00b0ace18ac7e99e400dc77adc698925fa8a5cdbe4c55227207"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6519119169741090a4dbb5760', '2026-12-31 04:18:42.355475+00', 'usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 3, 'connection.connected', '91267720d9000d223a6c49b2509db08947a9e356e79b727301760c1c657637c1', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6519119169741090a4dbb5760","chain":"usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9","step":3,"kind":"connection.connected","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.355475Z","actor":"usr_0663e65190b3954dc27b77f3ece845","actor_class":"user","payload":{"facts":{"connection_id":"conn_0663e65190caa365b4f99fe6c5030b","auth_type":"none"},"digests":{"name":"46985a33b23a28ace5d03a8f99f1410a6564159b2c78ce2b03aa991bb7ee8b63","server":"3ee263d4eda74424610a1979903a6a9bb28da747199d9e8b452d75d1d9ec0354","scopes":"a3add508bb3862575e96254fb716ebd9ef8ba76354d1cc64e21c4bf99ddc4f32"}},"prev_hash":"96815b39e80c9381df7314dfe195f18ac9cf7a782cbf5650dac4f885e630a092","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"91267720d9000d223a6c49b2509db08947a9e356e79b727301760c1c657637c1","signature":"4526a6a6062c99c03457936d6916665a45b0c0392bb93b46ffe6d675d338cb9eca2a39eb780682fc9217bfede48a6df11ad2b5c9b63c754b68f22c6efded3903"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65191ebbda2d7f038211defff', '2026-12-31 04:18:42.409395+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 8, 'rule.created', '74fb79ebb209749e83b8872739cb46b43013b0f13499997ccf9864d088b755f3', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65191ebbda2d7f038211defff","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":8,"kind":"rule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.409395Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"rule_id":"rule_0663e65191c39a036ae6a037c131db","level":"user","effect":"allow","approver":"user","remembered":false},"digests":{"rule":"b5c789a8fd0522fdeb98eaa0096efdd560f2e039e5bcf786e20877e2e8453b4e","tool":"169a71a940b5ec35b97eb3d9794abfe3ac25d429ca1bdc51b49935dfcebf6209"}},"prev_hash":"645649d8a5ffae8927a263778af827e6c8354a5db784ec8ef26f91a50b75794d","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"74fb79ebb209749e83b8872739cb46b43013b0f13499997ccf9864d088b755f3","signature":"0ec268349770c2e537de87263d9786a1def6aff5db28cb0b334d55c34a2ed428c9fd131588e6b12df4684512f9bfd104563955326aa70dde2d88010bd7685606"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6519283018a3880ac9454f7ac', '2026-12-31 04:18:42.448121+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 9, 'rule.created', 'd3f84ce17a96244aeadad669aefdb88b7a2383b782469d18265b2575e74c381a', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6519283018a3880ac9454f7ac","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":9,"kind":"rule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.448121Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"rule_id":"rule_0663e651927328ad07942e2b9ceba7","level":"user","effect":"deny","approver":"user","remembered":false},"digests":{"rule":"c09343f219beb79b6eab56355acdaf18bb5bd3811e353e9380cab3c1ea12f7a6","tool":"4dca7358f6ae45bb7add7522360066bac48a8f3a532690f0488af26c8875ebce"}},"prev_hash":"74fb79ebb209749e83b8872739cb46b43013b0f13499997ccf9864d088b755f3","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"d3f84ce17a96244aeadad669aefdb88b7a2383b782469d18265b2575e74c381a","signature":"255e98392850758fd66003990d46d5bb9e41420c34b8e5b2b9c7a0420a072d3ed72194e2a7a18faa87904539a2cbc1be8ae78c194b77c147960ceb816c59920a"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6519317207fd40d94735f3990', '2026-12-31 04:18:42.486043+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 11, 'rule.created', '55f8e62a6b35bb10197b66d54af2366d0890772e7a6beb6d0a58c6df5053a365', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6519317207fd40d94735f3990","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":11,"kind":"rule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.486043Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"rule_id":"rule_0663e651930f3d62d0a4564f37594a","level":"user","effect":"deny","approver":"user","remembered":false},"digests":{"rule":"e99083ae8afd4972225bd425f259a105182d51190c92c46a8bd8637459bc4e4f","tool":"5ae83d2c5501011b06c3f95d8c77ec40f5d6819fc81b32c2ecce713b54520d3b"}},"prev_hash":"988e5d10e9e3d626e989a95464097d074fee9e4ed79454d2e4d26d6d7ea47b0c","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"55f8e62a6b35bb10197b66d54af2366d0890772e7a6beb6d0a58c6df5053a365","signature":"f2a5d4ae49c2ef1555048709395ac38e0d257c54cd5964585259c286a123523f7b183dd413d798ff4a544ebb48857be611f073f9fa51c303debd26ac96625d08"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65193aea98b116551e6b4504f', '2026-12-31 04:18:42.524836+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 13, 'rule.created', '942d39097610d8be0af15233cbbd2e6e5c75bf9219a6cab9ad28f29611b4b991', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65193aea98b116551e6b4504f","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":13,"kind":"rule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.524836Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"rule_id":"rule_0663e65193a46dc0c267ef27c85e7b","level":"agent","effect":"deny","approver":"user","remembered":false},"digests":{"rule":"d4c38000e71fb60e89597547ef75afe5e187c84fe2c9677f6df6cd51fe961a80","tool":"0785899536523d0f46b1c1d9e5c770f88231618310240d51e12a0ea1cdd04423"}},"prev_hash":"9aa450e153604c206ae4256162535bf693a45f7f9fea23a58f06c6b4edce91f9","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"942d39097610d8be0af15233cbbd2e6e5c75bf9219a6cab9ad28f29611b4b991","signature":"e3e3935254028bb6c7d1868acab96a6f1a18564405a7ba9b7c06701962fd8f6df0d27a72cb3e182cea02131565b4267ae70eca2a883481e26a3add1ee8f0760c"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65195e3cd9e5ac73eaf790069', '2026-12-31 04:18:42.66951+00', 'usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 4, 'skill.saved', 'dc51efca819e2cd90639ea2b116a71fb04c2ee09f9ab92a4782147d8887f37b5', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65195e3cd9e5ac73eaf790069","chain":"usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9","step":4,"kind":"skill.saved","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.669510Z","actor":"usr_0663e65190b3954dc27b77f3ece845","actor_class":"user","payload":{"facts":{"skill_id":"skill_0663e651948f825e66bdba39a5931d","version":1},"digests":{"name":"dd43de28459e8dc4a0342a8c5f6fee69d01722f99082dcb5c333a58cbd65dbfb"}},"prev_hash":"91267720d9000d223a6c49b2509db08947a9e356e79b727301760c1c657637c1","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"dc51efca819e2cd90639ea2b116a71fb04c2ee09f9ab92a4782147d8887f37b5","signature":"23a72d37dd409fb025af51d07ea04ce72a9b9704b6af0598a1b3ea1dbe17a690c27bc4e85c5dcf215ed854f800f03dc1b11213f9f132439c937850830e079307"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651967619f8b6804dd84bf03d', '2026-12-31 04:18:42.706965+00', 'deployment', 2, 'skill.saved', 'e39647988b991d3a5cbb77b870d2151c3c1b50e5eb3b6c6b282843a13cb87948', NULL, NULL, NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651967619f8b6804dd84bf03d","chain":"deployment","step":2,"kind":"skill.saved","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.706965Z","actor":"key_0663e6518b2df0bd664094b3d083dd","actor_class":"admin","payload":{"facts":{"skill_id":"skill_0663e65196696b0e72a9a31fef8d00","version":1},"digests":{"name":"383826d74d6abefeb75d9443cfbd3f251479cf9ee143798903c90bb991446db7"}},"prev_hash":"ca8652280d44b3f01009a99f4735930474d22a32429a50ad8bb087bc8c0d4262","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"e39647988b991d3a5cbb77b870d2151c3c1b50e5eb3b6c6b282843a13cb87948","signature":"caa039c281f23e134240763a1b51effcf34781f1441a147c968110996d5502fdf7f72623096c4488e0f6a2beae64235dc1135321592fad6898302fd5beff0908"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65196ebfb83a0e62d05e20638', '2026-12-31 04:18:42.737142+00', 'deployment', 5, 'agent.created', 'bcf4032daa8ac434b772b5c676bbe5ba9b66fd2c1f11ffca70aca7092415a61c', NULL, NULL, NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65196ebfb83a0e62d05e20638","chain":"deployment","step":5,"kind":"agent.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.737142Z","actor":"key_0663e6518b2df0bd664094b3d083dd","actor_class":"admin","payload":{"facts":{"agent_id":"agent_0663e65196db78de049ef9a61c1ae7","version":1},"digests":{"agent":"223457727c07dad6a32dafc56b8a99f5eb97376340f91a4ba4b08639cc3c1ec6"}},"prev_hash":"d6c7f46b770684523f1b7ccf9963bced8cc2ff2826a133b869e07b2f1b2f7be6","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"bcf4032daa8ac434b772b5c676bbe5ba9b66fd2c1f11ffca70aca7092415a61c","signature":"45d9a902638c1a6b3da1ca7c36a91d7e929be85502d5eb1298b8d0e370eb48a1e88a89ad518e4c9206366047d497fc966928bbc046fa695c2e4d1ee83612080f"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65197552079991a2e1044e9ff', '2026-12-31 04:18:42.764058+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 16, 'agent.created', '6b93b35c78c0e2833313517d6853da9501c83822f1a70501ea782bb2666d1667', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65197552079991a2e1044e9ff","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":16,"kind":"agent.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.764058Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"agent_id":"agent_0663e6519747f7559e916d3c491abf","version":1},"digests":{"agent":"244404fd61429b007349dfaf50b945063fb0017f2b30360dae828c9f9877a455"}},"prev_hash":"beeab3e301a12fe6d0ab2db8eaf121e9f38be6554ad6b9694e5c5e931b39eb9b","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"6b93b35c78c0e2833313517d6853da9501c83822f1a70501ea782bb2666d1667","signature":"015b5ce2d2d13b3adf2b09b96cc1b4bac14c721927b666aca64d45836ec93c5929077e3e356383a9943bf5b2d98e6e945d7195455e22ec2d55073f80e84cb709"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65192d1561b150d0b2e156014', '2026-12-31 04:18:42.468176+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 10, 'rule.created', '988e5d10e9e3d626e989a95464097d074fee9e4ed79454d2e4d26d6d7ea47b0c', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65192d1561b150d0b2e156014","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":10,"kind":"rule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.468176Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"rule_id":"rule_0663e65192c7aa0d3e3c2b4a49be74","level":"user","effect":"allow","approver":"user","remembered":false},"digests":{"rule":"cba205f619b9ad86bf3efdb8f14fa9c5aa4edc0104c0c5e219638f5af539a646","tool":"f78397b3cd8ede154e284a4d1f5397a2e4a345fa2fc9f73ce60b08014dc89ccb"}},"prev_hash":"d3f84ce17a96244aeadad669aefdb88b7a2383b782469d18265b2575e74c381a","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"988e5d10e9e3d626e989a95464097d074fee9e4ed79454d2e4d26d6d7ea47b0c","signature":"5bcf692162a4c2fd2922f14d498497fc23015edd00999da05b6a73112d372e3185c71e4c6c10337b6f978bde3e0eeca48ccd08eab78a6059427eac81cf6a6906"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651936102c796fc7d5a6c4fc4', '2026-12-31 04:18:42.504956+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 12, 'rule.created', '9aa450e153604c206ae4256162535bf693a45f7f9fea23a58f06c6b4edce91f9', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651936102c796fc7d5a6c4fc4","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":12,"kind":"rule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.504956Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"rule_id":"rule_0663e651935767a4ce86218b33a2a7","level":"agent","effect":"allow","approver":"user","remembered":false},"digests":{"rule":"03f82f1d381eede260850efb83bd02b34abf996e5c671b670d0d9e8d4ff98a66","tool":"e61cd732efd539f5ff62b67a2ffdef7ee8d985aed687cd0c3147c031d1cfcc87"}},"prev_hash":"55f8e62a6b35bb10197b66d54af2366d0890772e7a6beb6d0a58c6df5053a365","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"9aa450e153604c206ae4256162535bf693a45f7f9fea23a58f06c6b4edce91f9","signature":"6d824ae7b6f810322c568889873a7b6946e255adedf026e1fe5fbbe7054b5c0ddfa0319a0341f119a86859409ebeceeb21b1a276a49a4e9db7e3419d1b05ff0f"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6519404a35563fb112a6bcc02', '2026-12-31 04:18:42.546845+00', 'team_0663e6518cb3b3c31e9c25444d1be9', 1, 'rule.created', '77a4df25f5be1d2ad633aa03a36eeac122a6af6bc856f020ebfb0607d6d746d2', NULL, 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6519404a35563fb112a6bcc02","chain":"team_0663e6518cb3b3c31e9c25444d1be9","step":1,"kind":"rule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.546845Z","actor":"key_0663e6518b2df0bd664094b3d083dd","actor_class":"admin","payload":{"facts":{"rule_id":"rule_0663e65193fb8274a133207bdea8cf","level":"team","effect":"deny","approver":"user","remembered":false},"digests":{"rule":"5b40ec79621f82fcbc5e7f4ffad852ce00964720d570a3801d02f5bf1b65e0c3","tool":"25e8d16aafab8dc8d3da99eadb490b69fbe7318b1d27a9255b84b4cf439b07a7"}},"prev_hash":"0000000000000000000000000000000000000000000000000000000000000000","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"77a4df25f5be1d2ad633aa03a36eeac122a6af6bc856f020ebfb0607d6d746d2","signature":"80069bf24e3f1e21c638636357e179f70dc51151c331eff91f573010235d5d3ccbbd68781a9aa6088788e35539c4739e5a18b407d726bf0083d7dff7a8442407"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6519643dc726fe9d114adfa2e', '2026-12-31 04:18:42.694104+00', 'usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 5, 'agent.created', 'ad6a2d0ddb60fe534cc891b836ac9a466c237f3d77022b060e15cc1984cd667c', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6519643dc726fe9d114adfa2e","chain":"usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9","step":5,"kind":"agent.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.694104Z","actor":"usr_0663e65190b3954dc27b77f3ece845","actor_class":"user","payload":{"facts":{"agent_id":"agent_0663e651961cfb2fb28f855b1753b5","version":1},"digests":{"agent":"6b01f3a68c41cdf1054712133fad24310d837342630df37fae85f728410f99e5"}},"prev_hash":"dc51efca819e2cd90639ea2b116a71fb04c2ee09f9ab92a4782147d8887f37b5","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"ad6a2d0ddb60fe534cc891b836ac9a466c237f3d77022b060e15cc1984cd667c","signature":"389ae52895b9a21724480c93fea0b7a669111a0b62ae84c717753213de6b73f406408196417619fbe5d29cf5d9185810ee6fc8204bf86dd02949144963895906"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65196ad2a9d31e8704a77da42', '2026-12-31 04:18:42.721061+00', 'deployment', 3, 'rule.created', '86b4c2e7b50d1c543c948a74793ac149f3c01a913ef2824d710c3eefd1e9eca6', NULL, NULL, NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65196ad2a9d31e8704a77da42","chain":"deployment","step":3,"kind":"rule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.721061Z","actor":"key_0663e6518b2df0bd664094b3d083dd","actor_class":"admin","payload":{"facts":{"rule_id":"rule_0663e65196a16017b8f6687488a10e","level":"agent","effect":"allow","approver":"user","remembered":false},"digests":{"rule":"f2954e0977fd285655f5fc560d9803ae2056a9802b453080442f33df198f6665","tool":"6946ff871b5245a6f61bf668c822340e56272c57d6a9b8ff63f95dd79537337c"}},"prev_hash":"e39647988b991d3a5cbb77b870d2151c3c1b50e5eb3b6c6b282843a13cb87948","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"86b4c2e7b50d1c543c948a74793ac149f3c01a913ef2824d710c3eefd1e9eca6","signature":"44fc7cd38659cb785fde0cc5dca157321afe0d3f781fd82501c7bcdbdeb2eb7d93399532f46bd66c32df8131d94a389f55edbd0904503f6464062b6fc1ee6f0f"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65196ae0c65c8e8364abe8727', '2026-12-31 04:18:42.721291+00', 'deployment', 4, 'agent.created', 'd6c7f46b770684523f1b7ccf9963bced8cc2ff2826a133b869e07b2f1b2f7be6', NULL, NULL, NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65196ae0c65c8e8364abe8727","chain":"deployment","step":4,"kind":"agent.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.721291Z","actor":"key_0663e6518b2df0bd664094b3d083dd","actor_class":"admin","payload":{"facts":{"agent_id":"agent_0663e6519699b408584d9fbdb16505","version":1},"digests":{"agent":"c8f50bd8231bfa4fcbcf8b8b5733f7352b535d83f2d58a32dd35271153aa6460"}},"prev_hash":"86b4c2e7b50d1c543c948a74793ac149f3c01a913ef2824d710c3eefd1e9eca6","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"d6c7f46b770684523f1b7ccf9963bced8cc2ff2826a133b869e07b2f1b2f7be6","signature":"99125078d9b6ed2bc53eb3f56b8f1637d10d13ea292e13b6ea98932ece2c53d42c1ab60c3a82ee7a06108644d5e1e242594e179766ef63c1198d7f73dd989000"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65197217b7d2e3d866c47094e', '2026-12-31 04:18:42.75084+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 14, 'rule.created', 'cf8c9963d99666f215c2a24012810c4236339b56545600bb649f05473fd69bf0', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65197217b7d2e3d866c47094e","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":14,"kind":"rule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.750840Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"rule_id":"rule_0663e65197169d45114801b1fcfe12","level":"agent","effect":"allow","approver":"user","remembered":false},"digests":{"rule":"3759bdc11ab77749c63d02f2cb38ca180fda3163236ce10eeb25d573a5a7c849","tool":"92ecc06641cf74c1c44fafcde7f940be795b7d1880838a2826c912576e922677"}},"prev_hash":"942d39097610d8be0af15233cbbd2e6e5c75bf9219a6cab9ad28f29611b4b991","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"cf8c9963d99666f215c2a24012810c4236339b56545600bb649f05473fd69bf0","signature":"8cb05f93a726d8bea902b3ee02c83878dfeec09d1386251232a69a8cc4b896740d6447df4e3729bbff8fda1734e8fec3ce7f4f4d5d406f8b4c7ac203208d410c"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65197227990a9a4ee962c60f3', '2026-12-31 04:18:42.751096+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 15, 'agent.created', 'beeab3e301a12fe6d0ab2db8eaf121e9f38be6554ad6b9694e5c5e931b39eb9b', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65197227990a9a4ee962c60f3","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":15,"kind":"agent.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.751096Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"agent_id":"agent_0663e65197106d81970465403fdc80","version":1},"digests":{"agent":"72832ba8ea8c34c7640cf9724f305bfaea930f7b77cb7d2623ad740902d75c18"}},"prev_hash":"cf8c9963d99666f215c2a24012810c4236339b56545600bb649f05473fd69bf0","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"beeab3e301a12fe6d0ab2db8eaf121e9f38be6554ad6b9694e5c5e931b39eb9b","signature":"64f844afe992cd41e304e12f91f48167bc0abad00dc10b8ea8379964ed1b8a6dfe49dadf7e191ed88c7ce9017699a23b3e1079cffe18a4b8fc302f2be6e21007"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e6519783425520ae8ad33fe796', '2026-12-31 04:18:42.77587+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 17, 'agent.created', '70d213022c3bdc046b2d78ef7d8166eafdfe06e903ec8e9f55aff292dc8f3a48', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e6519783425520ae8ad33fe796","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":17,"kind":"agent.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.775870Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"agent_id":"agent_0663e6519777c955c99b0ba258b73a","version":1},"digests":{"agent":"2f5d6a9b9e059f530b39b3f43f3c8db932239262e4a897e24f0911e7204ff395"}},"prev_hash":"6b93b35c78c0e2833313517d6853da9501c83822f1a70501ea782bb2666d1667","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"70d213022c3bdc046b2d78ef7d8166eafdfe06e903ec8e9f55aff292dc8f3a48","signature":"8f1348b789accc0f7cd3a6e5d1386b605e129f1f9d56bb0571678b752396d29b9a1ac4904200364890165b9e7a7a7dc2e06319e9fd798be8984015ce456b070f"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651982ba1877b84f2239c37da', '2026-12-31 04:18:42.818973+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 19, 'schedule.created', 'ff99e836e602c4bbc950c2274bfca2a4759413a6074eaacf6c30a1ee07dc6234', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651982ba1877b84f2239c37da","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":19,"kind":"schedule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.818973Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"schedule_id":"sch_0663e65198011da04ae5e34e3fa8cb","paused":true},"digests":{"agent":"17148012d42c33bd13382d320d846351ef18489ddad324c42cccccc4dbe4c855","cron":"b9b90d93b767f49255f65935336a8d78885db2d46445c8ea073b512d57c4d83d","tz":"bc40deeb55320e90f0ee6919b7177a322f6c4d77a1f472df3fc8742f1dcd1bf8","request":"316416f8550a7f8b7552420cd10d44dac525353e0546ff0ebce1c3cc9bb2ef99"}},"prev_hash":"a207c1df5b30d300e5a6840b7068145805be9f3deb599c6c4acc5f77df3b685f","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"ff99e836e602c4bbc950c2274bfca2a4759413a6074eaacf6c30a1ee07dc6234","signature":"2f8ccd410089eac1a642489b99af6cbb134a321246fad5f5ad218eec2cb11e0ec06815cb1cd505af165256fe9d4e575db12f0b9832b1b5e0d507555d0bd9f704"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65198e23774cd92ab6ea1338d', '2026-12-31 04:18:42.865713+00', 'team_0663e6518cb3b3c31e9c25444d1be9', 2, 'quota.created', 'e21a520b500dc066363c7c2255026e7be986a7a94977748b1eef27e98a49266a', NULL, 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65198e23774cd92ab6ea1338d","chain":"team_0663e6518cb3b3c31e9c25444d1be9","step":2,"kind":"quota.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.865713Z","actor":"key_0663e6518b2df0bd664094b3d083dd","actor_class":"admin","payload":{"facts":{"quota_id":"quo_0663e65198962b2d6987c11324331d","level":"team","metric":"tokens","period":"month","limit":"1000000000","tz":"UTC"},"digests":{}},"prev_hash":"77a4df25f5be1d2ad633aa03a36eeac122a6af6bc856f020ebfb0607d6d746d2","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"e21a520b500dc066363c7c2255026e7be986a7a94977748b1eef27e98a49266a","signature":"544b72ec232915c67fd064ed868ef2036c29e1036c6056ff3af3369542e1e43346c7ac9f17270cf457016962877b913d061a462b7fc6634f39d6b8f539529408"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65199a517e64adfdb3b30bb06', '2026-12-31 04:18:42.915602+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 20, 'run.started', 'b993176a43e518bec9a8cd3b759bdd209b3b8153386cd3e8e756fc66ec5a3d27', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e6519968f446e0ef9d8022fec3', 'run_0663e651993b4f8befe1d4133c151e', '{"type":"entry","version":1,"id":"led_0663e65199a517e64adfdb3b30bb06","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":20,"kind":"run.started","session_id":"sess_0663e6519968f446e0ef9d8022fec3","run_id":"run_0663e651993b4f8befe1d4133c151e","time":"2026-12-31T04:18:42.915602Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{},"digests":{"input":"b67d9a039b2b41260f77102eb7afb55ca52c4553e9750cea729e6ace90eb4807","plan":"a78537649a45785520314a5f5dbd601457b384f00f9acc18f90cd101578603f1"}},"prev_hash":"ff99e836e602c4bbc950c2274bfca2a4759413a6074eaacf6c30a1ee07dc6234","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"b993176a43e518bec9a8cd3b759bdd209b3b8153386cd3e8e756fc66ec5a3d27","signature":"73fa75c12d4b0ead10964cc5f1269fbc37f7a0a5c9466cb8a41b2823e05303c4c287008ba566bbedca850b85ab147f8a1c093cc281d4316653b2acdfe52f890b"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65197e9065c80cba05eb49b19', '2026-12-31 04:18:42.801919+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 18, 'schedule.created', 'a207c1df5b30d300e5a6840b7068145805be9f3deb599c6c4acc5f77df3b685f', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65197e9065c80cba05eb49b19","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":18,"kind":"schedule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.801919Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"schedule_id":"sch_0663e651979af96208c4e12c75f9f9","paused":true},"digests":{"agent":"7c0340d5de6128ab225a9660d93365dadf188285f0833681df4ab5aa0c41c218","cron":"05a7b2c8452f1bebc5741d04f801c9bf36baab3fcec7a5063f5faa9ddd1d2dbd","tz":"5fdba7e1beba168df30d8de350311888be0c3e52a808ca41c3a4e7ff2030be9c","request":"4cbda2dfac00e94da3bec86ae63fc7ef4dacb4106dbf29b1dfb160a5ec95e99f"}},"prev_hash":"70d213022c3bdc046b2d78ef7d8166eafdfe06e903ec8e9f55aff292dc8f3a48","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"a207c1df5b30d300e5a6840b7068145805be9f3deb599c6c4acc5f77df3b685f","signature":"00c09f1b45a3483fcb77b01dc89c0da96391b33ed9d23ef5d2436c76da7025ec42c594035a53021b5f83414684182ed7b283a12ba0c81d2554377d9c846ec100"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e65198668f14a0c06e2bdede9d', '2026-12-31 04:18:42.834058+00', 'usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 6, 'schedule.created', '806413c6f2c779a76024636fc3266d962cc708264304e21a1d917084cdda2e10', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e65198668f14a0c06e2bdede9d","chain":"usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9","step":6,"kind":"schedule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.834058Z","actor":"usr_0663e65190b3954dc27b77f3ece845","actor_class":"user","payload":{"facts":{"schedule_id":"sch_0663e6519841a46a1ff24d301ab17d","paused":false},"digests":{"agent":"ed57d325669f468a79642ea9d52b0a08f42cbf2e515df7fda49132f8d78b9e74","cron":"66138aac09a5c83541297fc3db49eb65f91e889fc9359129888784213cba6baa","tz":"53da18ac84159e9ba736f5e04c26d12c1033d6db04ec210762babafd700adb81","request":"bb55694b512de00fd9ee1bb555d7c58955d51a222730b24e3ffebaa75a4db77c"}},"prev_hash":"ad6a2d0ddb60fe534cc891b836ac9a466c237f3d77022b060e15cc1984cd667c","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"806413c6f2c779a76024636fc3266d962cc708264304e21a1d917084cdda2e10","signature":"c48ec50f539162f3b3f91230aa49b79e005e53eea3b1c80e1fda43dce5bd45e9b98746bd6498fff0eac3c97f6ef55187949c32539a3223db398612d3000d8a03"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651991eff339f3dc18f47e12a', '2026-12-31 04:18:42.881273+00', 'deployment', 6, 'webhook.created', 'dd841ffaff0767bc6cfa30ed8b450b9988be90dfb61144844bf1c4cf34ddcef0', NULL, NULL, NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651991eff339f3dc18f47e12a","chain":"deployment","step":6,"kind":"webhook.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:42.881273Z","actor":"key_0663e6518b2df0bd664094b3d083dd","actor_class":"admin","payload":{"facts":{"webhook_id":"whk_0663e65199094279a426352215f2c8","types":["quota.reached"],"disabled":false},"digests":{"url":"a7a4ca28772507fc9f3c01cf8129c686d57d5528ee19d7e65810a93cc804b4de","team":"8bb59b4bcb1ff6d3667b66b885ce5a7380c42d3c20fc1f1b034cc3b14338b840"}},"prev_hash":"bcf4032daa8ac434b772b5c676bbe5ba9b66fd2c1f11ffca70aca7092415a61c","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"dd841ffaff0767bc6cfa30ed8b450b9988be90dfb61144844bf1c4cf34ddcef0","signature":"24702f28a16839c8eafe8e6eecc4034b56c9e73be965c08eaf87d961f3d99e5226f63558bf6835b9e9a4d649d86275167fc88b9cf88a1f399080900c0c7e5b0b"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651c6897dd6267bd1f2a3bf1c', '2026-12-31 04:18:45.857653+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 22, 'call.outcome', '020396b6dee401640ea13c392cfe79326ccb72c2db550dce5cb1faae4186c104', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e6519968f446e0ef9d8022fec3', 'run_0663e651993b4f8befe1d4133c151e', '{"type":"entry","version":1,"id":"led_0663e651c6897dd6267bd1f2a3bf1c","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":22,"kind":"call.outcome","session_id":"sess_0663e6519968f446e0ef9d8022fec3","run_id":"run_0663e651993b4f8befe1d4133c151e","time":"2026-12-31T04:18:45.857653Z","actor":"run_0663e651993b4f8befe1d4133c151e","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651c5a84cb203b9c4f47eab87","status":"succeeded","attempt":1,"duration_ms":8},"digests":{"result":"354d028d91ba3343640a473d1064c96d236242ae4571561674bf3cea8b916c93","tool":"577c4f884cdf793849c18d9f030cb8f9a0bc92946d82f52d768d760922e52a5a"}},"prev_hash":"2ab4151f9d4309e30597a9d3c5b7bfc92a5b6639b3f349a6692b30047eda6471","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"020396b6dee401640ea13c392cfe79326ccb72c2db550dce5cb1faae4186c104","signature":"375a823c01f0c3d00407e0bc2c83e676c23013a9b2c1e9dd0d12c610f7b7b4a8beefcd5139f9a214688dbc95cc42fa064ce1ae17680d318f6d527fe2bd0b7400"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651c765a4c1e6a6c1c6925a23', '2026-12-31 04:18:45.914012+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 23, 'run.finished', '65f0b939ee22fb571f81e3fab4f34cfc4bbf1aa708a4114db49fb4b4782d9724', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e6519968f446e0ef9d8022fec3', 'run_0663e651993b4f8befe1d4133c151e', '{"type":"entry","version":1,"id":"led_0663e651c765a4c1e6a6c1c6925a23","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":23,"kind":"run.finished","session_id":"sess_0663e6519968f446e0ef9d8022fec3","run_id":"run_0663e651993b4f8befe1d4133c151e","time":"2026-12-31T04:18:45.914012Z","actor":"run_0663e651993b4f8befe1d4133c151e","actor_class":"agent","payload":{"facts":{"status":"completed","code":null},"digests":{"output":"47c7d7e1e883e53b954bfaaa2da6e20e93fc634e6776bc72bbae33be61a0b12d"}},"prev_hash":"020396b6dee401640ea13c392cfe79326ccb72c2db550dce5cb1faae4186c104","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"65f0b939ee22fb571f81e3fab4f34cfc4bbf1aa708a4114db49fb4b4782d9724","signature":"40ada25b94e790c9c96356a922932938d5547ddaeeb5a923000c3203bfe82aada56734dda0b7cfa800d39e5a872b959a754ebe0064682ea8c04f5ddef65cb105"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651c938ce3308fdc1f8789976', '2026-12-31 04:18:46.033607+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 26, 'call.outcome', 'faa7cf5fe921c169d592dd085d6b7b2dd740fe80a55beb8cc3709bd6720441fe', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651c7ccec71f312f69689bffa', 'run_0663e651c7b041f68608f9e1d1c79f', '{"type":"entry","version":1,"id":"led_0663e651c938ce3308fdc1f8789976","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":26,"kind":"call.outcome","session_id":"sess_0663e651c7ccec71f312f69689bffa","run_id":"run_0663e651c7b041f68608f9e1d1c79f","time":"2026-12-31T04:18:46.033607Z","actor":"run_0663e651c7b041f68608f9e1d1c79f","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651c8e561423ada83bbcaf035","status":"succeeded","attempt":1,"duration_ms":4},"digests":{"result":"71455f10e3cdec2f25d805c821fa6ef5e34d56967df36979586874a92e0c377f","tool":"57761c768de6e45eb9b6fdbc4acce64da7fd5ce99c1a0c75dd5876bc26d75743"}},"prev_hash":"06aca20585075ef3994aba85f049186cadb27a5bf094798021ddd2bb407df3fc","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"faa7cf5fe921c169d592dd085d6b7b2dd740fe80a55beb8cc3709bd6720441fe","signature":"a2c744a5e08e7bd4cea4f74fa9c3e1ce8c048e51dc73afdcb9ca90ba96a0c477a02fd7495b6d1d1cf83055313c983672c2c9aab60d8b5c63fa55342ea4869e02"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651c622a5171b82ff44960b46', '2026-12-31 04:18:45.831327+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 21, 'call.intent', '2ab4151f9d4309e30597a9d3c5b7bfc92a5b6639b3f349a6692b30047eda6471', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e6519968f446e0ef9d8022fec3', 'run_0663e651993b4f8befe1d4133c151e', '{"type":"entry","version":1,"id":"led_0663e651c622a5171b82ff44960b46","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":21,"kind":"call.intent","session_id":"sess_0663e6519968f446e0ef9d8022fec3","run_id":"run_0663e651993b4f8befe1d4133c151e","time":"2026-12-31T04:18:45.831327Z","actor":"run_0663e651993b4f8befe1d4133c151e","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651c5a84cb203b9c4f47eab87","attempt":1,"tool_digest":"726508c26def8c18c79f97a8e869def1fd75aa49af520458e1ef21e6ba65eb49"},"digests":{"arguments":"426815ecaf08e0bb79ce3cafc6ebb411b7100fa794282d2c640b4f6b70e6eb9d","tool":"c687d35920d252e255a2ed6b907fc63d63f0c351d88e62d6e7cdf5d7bcde01b1"}},"prev_hash":"b993176a43e518bec9a8cd3b759bdd209b3b8153386cd3e8e756fc66ec5a3d27","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"2ab4151f9d4309e30597a9d3c5b7bfc92a5b6639b3f349a6692b30047eda6471","signature":"4102e640707fb594476c494be35216b25c1dbece7e7023bd32344648c5582a109f80c8c02d47ae4767fa9dcf1f1e048a0c1fcaf5aac6253becd1214d9af3d405"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651c7df4d6281ae818e530246', '2026-12-31 04:18:45.945159+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 24, 'run.started', 'a4afabf2d0df62b28ca0923ee892845959a83f7ede61a432442ee1270f774e11', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651c7ccec71f312f69689bffa', 'run_0663e651c7b041f68608f9e1d1c79f', '{"type":"entry","version":1,"id":"led_0663e651c7df4d6281ae818e530246","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":24,"kind":"run.started","session_id":"sess_0663e651c7ccec71f312f69689bffa","run_id":"run_0663e651c7b041f68608f9e1d1c79f","time":"2026-12-31T04:18:45.945159Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{},"digests":{"input":"c5abbb3adc52b87d1271ce6878a168045a93e74b424c36f5ae44828772981762","plan":"849a022930b7ad59fd9705796998543be2e33409a01e2c900192f4ef17ec95cd"}},"prev_hash":"65f0b939ee22fb571f81e3fab4f34cfc4bbf1aa708a4114db49fb4b4782d9724","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"a4afabf2d0df62b28ca0923ee892845959a83f7ede61a432442ee1270f774e11","signature":"f669812a1a2672751640b4698c240c700bcd267571387847243cc6c2bd23735bc076f8822811e1aeef9c17f283202d955abb69531672ba6d1665399c940c780a"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651c9079ad735baa1e87122e6', '2026-12-31 04:18:46.02101+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 25, 'call.intent', '06aca20585075ef3994aba85f049186cadb27a5bf094798021ddd2bb407df3fc', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651c7ccec71f312f69689bffa', 'run_0663e651c7b041f68608f9e1d1c79f', '{"type":"entry","version":1,"id":"led_0663e651c9079ad735baa1e87122e6","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":25,"kind":"call.intent","session_id":"sess_0663e651c7ccec71f312f69689bffa","run_id":"run_0663e651c7b041f68608f9e1d1c79f","time":"2026-12-31T04:18:46.021010Z","actor":"run_0663e651c7b041f68608f9e1d1c79f","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651c8e561423ada83bbcaf035","attempt":1,"tool_digest":"726508c26def8c18c79f97a8e869def1fd75aa49af520458e1ef21e6ba65eb49"},"digests":{"arguments":"0ad80b2074c2d6bd0f301ec2e23bc417fadfaae214f0d1de605b379092d91842","tool":"d391ff374bdfd208d6273de171b490fadbd438c2eb72ba4684e9c70b65ea74ca"}},"prev_hash":"a4afabf2d0df62b28ca0923ee892845959a83f7ede61a432442ee1270f774e11","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"06aca20585075ef3994aba85f049186cadb27a5bf094798021ddd2bb407df3fc","signature":"17c1ebce7d2b7816baf5a8a260c05eafac9dde42b7a74e7b4589d268e41fefb6e34a7a2a2fdd4c99804d3c23f4d162690e648e3cecfcd5310b8195ad28f95303"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651ca1c081c41286eff613295', '2026-12-31 04:18:46.091776+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 28, 'run.started', '1fe06acd0ce47297b63af1dffc3519fa318fb2b3e562de45a9a5a9f7d572d179', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651ca0a11091fdf2ec6482f95', 'run_0663e651c9ee4db34ea7ea52da995a', '{"type":"entry","version":1,"id":"led_0663e651ca1c081c41286eff613295","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":28,"kind":"run.started","session_id":"sess_0663e651ca0a11091fdf2ec6482f95","run_id":"run_0663e651c9ee4db34ea7ea52da995a","time":"2026-12-31T04:18:46.091776Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{},"digests":{"input":"ef43a120c9f99190eb771283feaba2a41c4f47978baed2e4770b0bc6627f7cd3","plan":"3ebd643e6c7403fbc3ae4665d5894b7d4c9e73bd4d275090968ad251b07586d1"}},"prev_hash":"a6103ce8355d4ef47eec62b5a11af88a0eecd1ce533aedce5f0e8e884fc37f82","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"1fe06acd0ce47297b63af1dffc3519fa318fb2b3e562de45a9a5a9f7d572d179","signature":"3761460407697a01d06bcb81b37d1782bba80c110168569b32b1a273ae1629fd2c68df4cdaf43a23d25180dd696e030adaa1c4551772061cb87b16a22533f308"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651cb059c3b29424c45d415d8', '2026-12-31 04:18:46.151576+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 29, 'call.intent', '038fef43bc483c56fd7186f5fbf5b6730edd4ba8c12d62f188824508e60c0c33', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651ca0a11091fdf2ec6482f95', 'run_0663e651c9ee4db34ea7ea52da995a', '{"type":"entry","version":1,"id":"led_0663e651cb059c3b29424c45d415d8","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":29,"kind":"call.intent","session_id":"sess_0663e651ca0a11091fdf2ec6482f95","run_id":"run_0663e651c9ee4db34ea7ea52da995a","time":"2026-12-31T04:18:46.151576Z","actor":"run_0663e651c9ee4db34ea7ea52da995a","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651cae59baf3b854233e9eabc","attempt":1,"tool_digest":"726508c26def8c18c79f97a8e869def1fd75aa49af520458e1ef21e6ba65eb49"},"digests":{"arguments":"a347da9fa438afa881444b45f868e2e79ca0de4089a691dd57833e72709d4728","tool":"0ab728749c0a0d00194c748eaaef89bf405024060e7cfc3e3482802785acbfb9"}},"prev_hash":"1fe06acd0ce47297b63af1dffc3519fa318fb2b3e562de45a9a5a9f7d572d179","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"038fef43bc483c56fd7186f5fbf5b6730edd4ba8c12d62f188824508e60c0c33","signature":"4033bf35f52fdd200706a564e37145dbbd2f2262173c0575b6d49a3bbf903db393f216bbfcf1115e90afefd4ea49c486c082a93e79389ebf8f700df044c35f02"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651cf6f5cb0842e6fa87ab28b', '2026-12-31 04:18:46.440792+00', 'usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 10, 'run.finished', 'e08fb1f7b8de58ac8ea5496f014ba132e7504c965a49553cc1cf992679d3bc2f', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651cdf085444118dcb005e6cc', 'run_0663e651cdd8bfb1158ff78967c39d', '{"type":"entry","version":1,"id":"led_0663e651cf6f5cb0842e6fa87ab28b","chain":"usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9","step":10,"kind":"run.finished","session_id":"sess_0663e651cdf085444118dcb005e6cc","run_id":"run_0663e651cdd8bfb1158ff78967c39d","time":"2026-12-31T04:18:46.440792Z","actor":"run_0663e651cdd8bfb1158ff78967c39d","actor_class":"agent","payload":{"facts":{"status":"completed","code":null},"digests":{"output":"0831f5326fab82cb03a31fee3237d932cdba9f7ac9d940cd688475b69e04a91b"}},"prev_hash":"ae1093a4f16916db7375cfbd9050266eab7d3d8fee4776359457a0ba9347b7df","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"e08fb1f7b8de58ac8ea5496f014ba132e7504c965a49553cc1cf992679d3bc2f","signature":"fe050389c0b47ba22026737a416a1358ca81538dc77480c130dc3b5ff016c4ffc5047523a201e8842b5cafb6ec00c5c57691e74ef550d962ef295a9a8b2b2e08"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651c9bff5ca43c213cff3fe51', '2026-12-31 04:18:46.0682+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 27, 'run.finished', 'a6103ce8355d4ef47eec62b5a11af88a0eecd1ce533aedce5f0e8e884fc37f82', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651c7ccec71f312f69689bffa', 'run_0663e651c7b041f68608f9e1d1c79f', '{"type":"entry","version":1,"id":"led_0663e651c9bff5ca43c213cff3fe51","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":27,"kind":"run.finished","session_id":"sess_0663e651c7ccec71f312f69689bffa","run_id":"run_0663e651c7b041f68608f9e1d1c79f","time":"2026-12-31T04:18:46.068200Z","actor":"run_0663e651c7b041f68608f9e1d1c79f","actor_class":"agent","payload":{"facts":{"status":"completed","code":null},"digests":{"output":"252bfd593955b1595d9eb0eaf06098ce8794ecf49dd3e75fe7da3c04636197f3"}},"prev_hash":"faa7cf5fe921c169d592dd085d6b7b2dd740fe80a55beb8cc3709bd6720441fe","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"a6103ce8355d4ef47eec62b5a11af88a0eecd1ce533aedce5f0e8e884fc37f82","signature":"8824b0b12ed932d3341e6861bc2b573fa95a58e0d15623334ccfa12ae768465ee4215b7548a6972b014850ea7e419ac6470ea1a07daec04293c53fd1dd4eb60f"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651cb29b602cee660ab48e051', '2026-12-31 04:18:46.160817+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 30, 'call.outcome', 'b761616e4689ac26baa647b4df664e63bac8275a49b8dbe7523822e7592a94e5', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651ca0a11091fdf2ec6482f95', 'run_0663e651c9ee4db34ea7ea52da995a', '{"type":"entry","version":1,"id":"led_0663e651cb29b602cee660ab48e051","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":30,"kind":"call.outcome","session_id":"sess_0663e651ca0a11091fdf2ec6482f95","run_id":"run_0663e651c9ee4db34ea7ea52da995a","time":"2026-12-31T04:18:46.160817Z","actor":"run_0663e651c9ee4db34ea7ea52da995a","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651cae59baf3b854233e9eabc","status":"succeeded","attempt":1,"duration_ms":3},"digests":{"result":"caccc20baeff5aae8bf3bf95bdd49b6bbb579da9038ea47af84ab2d92cb65e7c","tool":"0b7f95d9fe475374f0238cab0d8b837ca50016c298140a923ae0281631506a3a"}},"prev_hash":"038fef43bc483c56fd7186f5fbf5b6730edd4ba8c12d62f188824508e60c0c33","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"b761616e4689ac26baa647b4df664e63bac8275a49b8dbe7523822e7592a94e5","signature":"237a4129fcfe2a2bc9a9348636669a141538b9c221235456466b9aac01b135a4ca3477433528ef0ff5b76138ae3353abd3f4ba21fe4b05f1ee9cf337d09c6202"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651cba6d1acb5db21771bb9d1', '2026-12-31 04:18:46.192845+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 31, 'run.finished', 'fcc9a9a4583190d0ec16320b9ee9b0a163725723c8ce1d29101e93ca5fc04455', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651ca0a11091fdf2ec6482f95', 'run_0663e651c9ee4db34ea7ea52da995a', '{"type":"entry","version":1,"id":"led_0663e651cba6d1acb5db21771bb9d1","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":31,"kind":"run.finished","session_id":"sess_0663e651ca0a11091fdf2ec6482f95","run_id":"run_0663e651c9ee4db34ea7ea52da995a","time":"2026-12-31T04:18:46.192845Z","actor":"run_0663e651c9ee4db34ea7ea52da995a","actor_class":"agent","payload":{"facts":{"status":"completed","code":null},"digests":{"output":"9693c6cb8ce12bb924e1f80afa5694d38386f18999885796d7e25a394e82a92d"}},"prev_hash":"b761616e4689ac26baa647b4df664e63bac8275a49b8dbe7523822e7592a94e5","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"fcc9a9a4583190d0ec16320b9ee9b0a163725723c8ce1d29101e93ca5fc04455","signature":"b7b282977183082db1694cf5857f1913c5984dde9c5333519459f6cd823c36921ba5be75846debe8c8ee1a70be6da30c7358a87aba2621aa8941c49347eab30a"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651cd1556c1522425e27434bc', '2026-12-31 04:18:46.286672+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 34, 'call.outcome', '214f073ba9d4d74a711d7b8fad9160bb7ab39215ae888250d41654c795a50157', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651cbda5e51b40bea8f160ada', 'run_0663e651cbcbb1b1e785b1657a9f22', '{"type":"entry","version":1,"id":"led_0663e651cd1556c1522425e27434bc","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":34,"kind":"call.outcome","session_id":"sess_0663e651cbda5e51b40bea8f160ada","run_id":"run_0663e651cbcbb1b1e785b1657a9f22","time":"2026-12-31T04:18:46.286672Z","actor":"run_0663e651cbcbb1b1e785b1657a9f22","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651ccb7393cb21a7676e04b7d","status":"succeeded","attempt":1,"duration_ms":5},"digests":{"result":"74679e7d81253c39c185b57cf61fbca783ae0a56adf78a6a8b7d38d0220e8775","tool":"5e7350fbbb376764dd24b1685c2846f862ddc7e074463f750ea8506bd21925ba"}},"prev_hash":"76081eee6ae55b81baf5e2999a0e43163c14d71b0602d2e5a15b33a06042f39a","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"214f073ba9d4d74a711d7b8fad9160bb7ab39215ae888250d41654c795a50157","signature":"1836a9b694730129e27797d24ad4491c278047406342ba4c510b7c7fe1424c3d93eed5041da64d046c5727a4f516c2bc0a48b2ef5eb9fd35eef42b4a9b300c0a"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651cd9cf48fab538f7d8f3213', '2026-12-31 04:18:46.32139+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 35, 'run.finished', '18c0ed546e2e7c32969ec674c735d677c97eea3d55a298e8a9b2d0d833e554f5', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651cbda5e51b40bea8f160ada', 'run_0663e651cbcbb1b1e785b1657a9f22', '{"type":"entry","version":1,"id":"led_0663e651cd9cf48fab538f7d8f3213","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":35,"kind":"run.finished","session_id":"sess_0663e651cbda5e51b40bea8f160ada","run_id":"run_0663e651cbcbb1b1e785b1657a9f22","time":"2026-12-31T04:18:46.321390Z","actor":"run_0663e651cbcbb1b1e785b1657a9f22","actor_class":"agent","payload":{"facts":{"status":"completed","code":null},"digests":{"output":"7ff47cce505075a02264475fadd924a2214bd055ff4f5d468dd9912557d4e68c"}},"prev_hash":"214f073ba9d4d74a711d7b8fad9160bb7ab39215ae888250d41654c795a50157","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"18c0ed546e2e7c32969ec674c735d677c97eea3d55a298e8a9b2d0d833e554f5","signature":"a695918f2bb929d07190760a9142e67d49aa57b92634a7709ace8ae28d0c2f69c4b9cc863a6323dfc4d782ed86d23808e8591f5418e8dc5e752b8de4faa0c60f"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651cf0da9493a87dc6f41fd15', '2026-12-31 04:18:46.41578+00', 'usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 9, 'call.outcome', 'ae1093a4f16916db7375cfbd9050266eab7d3d8fee4776359457a0ba9347b7df', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651cdf085444118dcb005e6cc', 'run_0663e651cdd8bfb1158ff78967c39d', '{"type":"entry","version":1,"id":"led_0663e651cf0da9493a87dc6f41fd15","chain":"usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9","step":9,"kind":"call.outcome","session_id":"sess_0663e651cdf085444118dcb005e6cc","run_id":"run_0663e651cdd8bfb1158ff78967c39d","time":"2026-12-31T04:18:46.415780Z","actor":"run_0663e651cdd8bfb1158ff78967c39d","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651cec42709e093e951a14bbb","status":"succeeded","attempt":1,"duration_ms":4},"digests":{"result":"f82a41a1557f1b1a633b23cc38b5fab380652fe812056629b9e23b34ad790111","tool":"453c44a57fb513e70bebe8bf2ee2da0015a2369c761c98ec04526b672e82c4eb"}},"prev_hash":"ff877c48b1538ad8bf8c9562de99ef3ba6e01c9d45b87ef3c9363fe3ffe66123","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"ae1093a4f16916db7375cfbd9050266eab7d3d8fee4776359457a0ba9347b7df","signature":"7332a7b0d7ff8861f18231de7cb10cf33beb548e6a771a824b2c16da86e5050f15f7280c983e4ed52ca0b99c4fef6df0af0d8bc0c06018417d4c16478bc84f0f"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651cbe86dbeca644af0e5cd4a', '2026-12-31 04:18:46.209641+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 32, 'run.started', '5f428679d797c54b700f24b013a0da18bf0356e293b9764aac77a1bc7b53c2aa', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651cbda5e51b40bea8f160ada', 'run_0663e651cbcbb1b1e785b1657a9f22', '{"type":"entry","version":1,"id":"led_0663e651cbe86dbeca644af0e5cd4a","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":32,"kind":"run.started","session_id":"sess_0663e651cbda5e51b40bea8f160ada","run_id":"run_0663e651cbcbb1b1e785b1657a9f22","time":"2026-12-31T04:18:46.209641Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{},"digests":{"input":"e66190cbf1b73eb60389d5a01e12e593ba4ee2d7305ff33f6de69cd9386f55be","plan":"7895f9d74f505d6c59e47011fce769e8bf0ded75f64310d453b034d0d2e87702"}},"prev_hash":"fcc9a9a4583190d0ec16320b9ee9b0a163725723c8ce1d29101e93ca5fc04455","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"5f428679d797c54b700f24b013a0da18bf0356e293b9764aac77a1bc7b53c2aa","signature":"319fec775336c0e20bba276b3338da26220029f1c02f6d7f62e76ab4a7cbddf742cd3b4ba77bc188340ce8bb1b63b09da58a8e202b7b54c9699e66253d77b30d"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651ccdc2c44803fff359b7838', '2026-12-31 04:18:46.272039+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 33, 'call.intent', '76081eee6ae55b81baf5e2999a0e43163c14d71b0602d2e5a15b33a06042f39a', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651cbda5e51b40bea8f160ada', 'run_0663e651cbcbb1b1e785b1657a9f22', '{"type":"entry","version":1,"id":"led_0663e651ccdc2c44803fff359b7838","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":33,"kind":"call.intent","session_id":"sess_0663e651cbda5e51b40bea8f160ada","run_id":"run_0663e651cbcbb1b1e785b1657a9f22","time":"2026-12-31T04:18:46.272039Z","actor":"run_0663e651cbcbb1b1e785b1657a9f22","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651ccb7393cb21a7676e04b7d","attempt":1,"tool_digest":"726508c26def8c18c79f97a8e869def1fd75aa49af520458e1ef21e6ba65eb49"},"digests":{"arguments":"43446ee9dc73517b2b784d80d29c7e5d4778157673c937708bb28271f51365ac","tool":"744becc68714e0882ff0fe3de2c51605e7a2b579d28fc8c136d551e254573c5f"}},"prev_hash":"5f428679d797c54b700f24b013a0da18bf0356e293b9764aac77a1bc7b53c2aa","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"76081eee6ae55b81baf5e2999a0e43163c14d71b0602d2e5a15b33a06042f39a","signature":"7965b93938ff3c6fb77391be45b09a9377f4ae9ee6081adb7cdc6713729bcbad18cebf1499e7aa0420eeb0705837fcd80977a02d108fbebb51e7e8e16b07bf06"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651ce02d6cd58a4c202d06f8b', '2026-12-31 04:18:46.347471+00', 'usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 7, 'run.started', '7229d7e0fb59d48c036f3d4450d191a8b21b0f6170857841976f733dfce88158', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651cdf085444118dcb005e6cc', 'run_0663e651cdd8bfb1158ff78967c39d', '{"type":"entry","version":1,"id":"led_0663e651ce02d6cd58a4c202d06f8b","chain":"usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9","step":7,"kind":"run.started","session_id":"sess_0663e651cdf085444118dcb005e6cc","run_id":"run_0663e651cdd8bfb1158ff78967c39d","time":"2026-12-31T04:18:46.347471Z","actor":"usr_0663e65190b3954dc27b77f3ece845","actor_class":"user","payload":{"facts":{},"digests":{"input":"1712a1eaea10940d3ecebcd1a1f6a69b9e9ad282467b4a7ed2801d1ff5a7cb05","plan":"9c7b850ef62ff197f00a00e898a9ecd743f4f618d9085829d00e607418a1dbba"}},"prev_hash":"806413c6f2c779a76024636fc3266d962cc708264304e21a1d917084cdda2e10","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"7229d7e0fb59d48c036f3d4450d191a8b21b0f6170857841976f733dfce88158","signature":"0f84992466fdeb4e292a6a9e8aefe11ffd97d6cfe962c61a5a7c9d5ce564365d5d933e3bf322621976772abcd3e96d0dfc1b1a60a268018e088effa8348acf0f"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651cee6b8eb316152616c4385', '2026-12-31 04:18:46.405811+00', 'usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 8, 'call.intent', 'ff877c48b1538ad8bf8c9562de99ef3ba6e01c9d45b87ef3c9363fe3ffe66123', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651cdf085444118dcb005e6cc', 'run_0663e651cdd8bfb1158ff78967c39d', '{"type":"entry","version":1,"id":"led_0663e651cee6b8eb316152616c4385","chain":"usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9","step":8,"kind":"call.intent","session_id":"sess_0663e651cdf085444118dcb005e6cc","run_id":"run_0663e651cdd8bfb1158ff78967c39d","time":"2026-12-31T04:18:46.405811Z","actor":"run_0663e651cdd8bfb1158ff78967c39d","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651cec42709e093e951a14bbb","attempt":1,"tool_digest":"726508c26def8c18c79f97a8e869def1fd75aa49af520458e1ef21e6ba65eb49"},"digests":{"arguments":"99f15f47165aa4ef1ba2e52145a9b99b75b2ecbba58b45ed3d40821a314621a6","tool":"4ff925747e8b4d1e6a1f4901893391927b6f0d8e9149c69dc8c403f0c3cd2e56"}},"prev_hash":"7229d7e0fb59d48c036f3d4450d191a8b21b0f6170857841976f733dfce88158","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"ff877c48b1538ad8bf8c9562de99ef3ba6e01c9d45b87ef3c9363fe3ffe66123","signature":"9f72555e355d34c3eeac5e2a857b17308eef19603e88656c1f23b615c4f6ca37dda33dda64e94bf8e3754b322056d07d51667c1380c5fb7752ca9326fe851a03"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651cfcfb9f0d9fd8e3479e655', '2026-12-31 04:18:46.465459+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 36, 'agent.deleted', 'd3e40f4bfefffad04900ae0aa7ab99e7dad1dc7f6826436ddc29c57897e67b23', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651cfcfb9f0d9fd8e3479e655","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":36,"kind":"agent.deleted","session_id":null,"run_id":null,"time":"2026-12-31T04:18:46.465459Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"agent_id":"agent_0663e6519777c955c99b0ba258b73a","version":1},"digests":{"agent":"d4c8481aea745c617ec66570aa77b2397aa18804d5d905c46bb43056e2140f41"}},"prev_hash":"18c0ed546e2e7c32969ec674c735d677c97eea3d55a298e8a9b2d0d833e554f5","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"d3e40f4bfefffad04900ae0aa7ab99e7dad1dc7f6826436ddc29c57897e67b23","signature":"0812bb1d14de9377ce0a91fbbe1d788117052444b4f90b0cab6235ce34861500d633a37b840c55d7953250943cab4154707e33b559f94551cdb624a368889e01"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d1010f90cf71bb9a1f1d0a', '2026-12-31 04:18:46.543622+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 38, 'approval.requested', '3192fc3c5c93c17ad720f5454910eac917641c985d486f4c8c53e3a2064e24a6', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651d1010f90cf71bb9a1f1d0a","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":38,"kind":"approval.requested","session_id":null,"run_id":null,"time":"2026-12-31T04:18:46.543622Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"call_id":"call_0663e651d065f654a33e7edcdb4563","connection_id":"conn_0663e6518fdd21cbbdfa0ef87db0fc","approval_id":"apr_0663e651d0c9c0b699b9f864435b7c","tool_digest":"5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546","approver":"user"},"digests":{"arguments":"766ed9189cd246c2235b797d6a8273df21f0fac6a6071c1e297b26c8749113ad","tool":"2b568951b0fb0128c4803745ef29ce19c4183df361d99babfc54b2277e68327b"}},"prev_hash":"42497ae2baaed4c3197aa03abafd1a6cea14d6f754ffe8761d3238cb8e7f159c","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"3192fc3c5c93c17ad720f5454910eac917641c985d486f4c8c53e3a2064e24a6","signature":"29e9a09f63e26d0865ad4fb71704acd331c40611c8b7bd6b26f459c9c5d73aa76bb7bfa8081549f1c20b697fbf15ce2572b869c6c383e34a62ea0ab033983206"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d04b95632ca7631dd06d88', '2026-12-31 04:18:46.497167+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 37, 'file.uploaded', '42497ae2baaed4c3197aa03abafd1a6cea14d6f754ffe8761d3238cb8e7f159c', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e6519968f446e0ef9d8022fec3', NULL, '{"type":"entry","version":1,"id":"led_0663e651d04b95632ca7631dd06d88","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":37,"kind":"file.uploaded","session_id":"sess_0663e6519968f446e0ef9d8022fec3","run_id":null,"time":"2026-12-31T04:18:46.497167Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"file_id":"file_0663e651d03d2b8d8ee6170a33fd31"},"digests":{"path":"cf59197597be0ce887909da112d7e7b8c57a8bd1c6338f031a8a511d362ef8e9","sha256":"83cc6baa8c2feee53b3b9741984e11879167118b4341464c5ba3dfea1bb93678"}},"prev_hash":"d3e40f4bfefffad04900ae0aa7ab99e7dad1dc7f6826436ddc29c57897e67b23","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"42497ae2baaed4c3197aa03abafd1a6cea14d6f754ffe8761d3238cb8e7f159c","signature":"39ef4e76e045127143ea2eb734fed658803d625782538f96040c13e21eb54b0e4776a5bea184f505bb81309ace731e3d4975d28ace3c7d8704c3b986c8b1870d"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d197e23c45b5bf54ffe6f8', '2026-12-31 04:18:46.582234+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 39, 'rule.created', '7b91587e1eb26f7a87b875d188580ae6850ceb680f50bc57329e5771d36155a5', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651d197e23c45b5bf54ffe6f8","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":39,"kind":"rule.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:46.582234Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"rule_id":"rule_0663e651d179efdb8d31f8be025dc2","level":"user","effect":"allow","approver":"user","remembered":true},"digests":{"rule":"0ec62131f2da7721ca1332d04bd918ac237efb3c5dfa0460f4d137ab47a58293","tool":"e50e4c76faacdaf441f2c189eda3d2473c8524fa493ceae26d9dce0c96891cf6"}},"prev_hash":"3192fc3c5c93c17ad720f5454910eac917641c985d486f4c8c53e3a2064e24a6","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"7b91587e1eb26f7a87b875d188580ae6850ceb680f50bc57329e5771d36155a5","signature":"73e0f86a1276f7872482d943e30cb6f7fa4030d54298d62fde3f31c40db52154992dbf7e3f6b0673b0070e851a4659d8679b259f99416494dee5542d8b518e05"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d19907d92c95a225dcf3ce', '2026-12-31 04:18:46.582532+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 40, 'approval.decided', 'f52fcb3188d1cf64797659308cc0de64889bba6be227de256e43a5bc45b5b1fa', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651d19907d92c95a225dcf3ce","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":40,"kind":"approval.decided","session_id":null,"run_id":null,"time":"2026-12-31T04:18:46.582532Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"call_id":"call_0663e651d065f654a33e7edcdb4563","connection_id":"conn_0663e6518fdd21cbbdfa0ef87db0fc","approval_id":"apr_0663e651d0c9c0b699b9f864435b7c","status":"approved","edited":false,"remember":"always"},"digests":{"arguments":"1d8a9fab881f7397f63aefa7e41cc4cdf3480e09073214e642fc2af2900b4a05","tool":"df3c8694f905cff7b132d130f1074e9e1fe17877c7554f7233fd6e70ccebd077"}},"prev_hash":"7b91587e1eb26f7a87b875d188580ae6850ceb680f50bc57329e5771d36155a5","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"f52fcb3188d1cf64797659308cc0de64889bba6be227de256e43a5bc45b5b1fa","signature":"bb95f5beefedde91b70facab505ad91b5fbdd9bdf7560c482b18c36fa4a3595c3d2679685d8a59bbf27834cb01e68c931953cb24cc67f6f4c353090336e6b60f"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d22ccf24ce41f7616e2f59', '2026-12-31 04:18:46.62036+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 41, 'call.intent', '1bf7632aa5fd1c986868efac6f289ff4d9f9e79c198979557e928d31af7ec906', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651d22ccf24ce41f7616e2f59","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":41,"kind":"call.intent","session_id":null,"run_id":null,"time":"2026-12-31T04:18:46.620360Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"call_id":"call_0663e651d065f654a33e7edcdb4563","connection_id":"conn_0663e6518fdd21cbbdfa0ef87db0fc","approval_id":"apr_0663e651d0c9c0b699b9f864435b7c","attempt":1,"tool_digest":"5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546","rule_id":"rule_0663e651d179efdb8d31f8be025dc2"},"digests":{"arguments":"43a801379872f1d8c8488b36874f031f8e8da415e632396634a979043bbb685a","tool":"30318c7bb19c7b967f3dd9b09642f1a7f4f434ca51c33436aeec756c1385d390"}},"prev_hash":"f52fcb3188d1cf64797659308cc0de64889bba6be227de256e43a5bc45b5b1fa","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"1bf7632aa5fd1c986868efac6f289ff4d9f9e79c198979557e928d31af7ec906","signature":"e2b124dbf8182836e918b10792044b9fe47b79266931010aa6d1e93728756cf87a4bf4816aaea11b693d86737c8deffe7a95be0c454d852e8a683f04ff53db0d"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d2cba6202ad197a88ad2ee', '2026-12-31 04:18:46.661022+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 43, 'run.started', '96cad05bd220d962c0f826523c8edefed6d55eef4fc07bf2bcf26dd0ad233fe8', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651d29ace265609da55bb56e8', 'run_0663e651d284e496ccadaa95508327', '{"type":"entry","version":1,"id":"led_0663e651d2cba6202ad197a88ad2ee","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":43,"kind":"run.started","session_id":"sess_0663e651d29ace265609da55bb56e8","run_id":"run_0663e651d284e496ccadaa95508327","time":"2026-12-31T04:18:46.661022Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{},"digests":{"input":"2500493eaa856533ec61e8697593ab0229c6483261cc23bce90f9fb88451b360","plan":"ec90b665893f8de4a19573a7de83c12bf262c9aa96f17aced2ff5d869c12946a"}},"prev_hash":"540bb8f8f51dceb15af8a07b56e248b75ecef35f0d8582cd93757cd15457eef1","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"96cad05bd220d962c0f826523c8edefed6d55eef4fc07bf2bcf26dd0ad233fe8","signature":"3517bd9ce2798a7de8e7df325e14c844de493ef758f5eeed254d4d845271655485488234aa92a75dcd34d4416c5297f5ed20f0ceb3faea5660a7241a9bdc0b03"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d9f68567633329bf9de97d', '2026-12-31 04:18:47.130752+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 52, 'run.started', '5afe5f9338fef80cc2cec46e77e483bf334c9f51213f31f0af0cea9e2fe86718', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651d9e98f36c77ec6e3e0887c', 'run_0663e651d9c742b17b6a245ee3924b', '{"type":"entry","version":1,"id":"led_0663e651d9f68567633329bf9de97d","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":52,"kind":"run.started","session_id":"sess_0663e651d9e98f36c77ec6e3e0887c","run_id":"run_0663e651d9c742b17b6a245ee3924b","time":"2026-12-31T04:18:47.130752Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{},"digests":{"input":"73833e19b3073854e39154392dd1aae2a45ad966b10458c4b47e5e46f4e4b793","plan":"0f29c5c8e252ff86d0b468053c622bd92bec7e19a5e9e8c2bd5c89a434dfcd90"}},"prev_hash":"09a9f9d5d4821a8b1c0167c4735a1f311eebb618ed204cdb37d17aa8a297423a","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"5afe5f9338fef80cc2cec46e77e483bf334c9f51213f31f0af0cea9e2fe86718","signature":"1a77cb51278e7c9f74ace0849360f4e1c96ebf50751550e4d4790f79533813cd6e4370a9466a013942aaf0047e719d6dd78f69e67ee17fa1c79658b195764e06"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d261256e27b5add76cba4d', '2026-12-31 04:18:46.633758+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 42, 'call.outcome', '540bb8f8f51dceb15af8a07b56e248b75ecef35f0d8582cd93757cd15457eef1', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651d261256e27b5add76cba4d","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":42,"kind":"call.outcome","session_id":null,"run_id":null,"time":"2026-12-31T04:18:46.633758Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"call_id":"call_0663e651d065f654a33e7edcdb4563","connection_id":"conn_0663e6518fdd21cbbdfa0ef87db0fc","approval_id":"apr_0663e651d0c9c0b699b9f864435b7c","status":"succeeded","attempt":1,"duration_ms":3},"digests":{"result":"8a52e6d330d5879e7796baf333723f1b67a63c141157e0a8f67e61cb91aea1a3","tool":"1783bde445e58c00d5a90f3fc13bee8381e9e5fd7caf9605088915796eaada49"}},"prev_hash":"1bf7632aa5fd1c986868efac6f289ff4d9f9e79c198979557e928d31af7ec906","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"540bb8f8f51dceb15af8a07b56e248b75ecef35f0d8582cd93757cd15457eef1","signature":"3d4bf316abfbc35c563c6caa200b4ee7ef7ec09cc42b7dc2756d668eabc84e7860228b66384260fbc4dcf99e81ff67df873903575266b1f57302b82eb44cea0a"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d4340daa69d072309adb92', '2026-12-31 04:18:46.753287+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 45, 'call.outcome', '5d7f1622128c635b4827ed8dbb1cbba4aa8555967a0f2ea11b2b22a99cfece12', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651d29ace265609da55bb56e8', 'run_0663e651d284e496ccadaa95508327', '{"type":"entry","version":1,"id":"led_0663e651d4340daa69d072309adb92","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":45,"kind":"call.outcome","session_id":"sess_0663e651d29ace265609da55bb56e8","run_id":"run_0663e651d284e496ccadaa95508327","time":"2026-12-31T04:18:46.753287Z","actor":"run_0663e651d284e496ccadaa95508327","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651d3bc08b9841c2242c995dc","connection_id":"conn_0663e6518f2652db8488b6d90d5dd8","status":"succeeded","attempt":1,"duration_ms":4},"digests":{"result":"a1596fe2a23b4b90e13e518ce45a0ddaf566a1223bd955b5d61124bcb83b678b","tool":"cc95c7dbeaee700a81d38a965fbd6c43971e748580e6bfa2a6b3ff19a974b4e7"}},"prev_hash":"bafb8117f672beebfc405e2ce856fa9f0be83866ec9858437e96966fb590c46c","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"5d7f1622128c635b4827ed8dbb1cbba4aa8555967a0f2ea11b2b22a99cfece12","signature":"dfb0a8df02c304443768f5a815e48165941415436d06d43765ade28a8d834e5744b6358100d7e83f86bf32cafea0e5de9d954279b01bebd13ed11796682cd805"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d5c4e75e1c5f357b7890b3', '2026-12-31 04:18:46.855902+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 47, 'run.started', 'bb4da6ff58e502377e6ed25b080202dfecc4f1c354f4bb25ac9156acf0e9e2a0', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651d5b1e5652fb06b7602ee0c', 'run_0663e651d59f2581ef5cd184e0ae15', '{"type":"entry","version":1,"id":"led_0663e651d5c4e75e1c5f357b7890b3","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":47,"kind":"run.started","session_id":"sess_0663e651d5b1e5652fb06b7602ee0c","run_id":"run_0663e651d59f2581ef5cd184e0ae15","time":"2026-12-31T04:18:46.855902Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{},"digests":{"input":"9b2fda6ba21a253dbbb9281777b47ab6f32ee6fcc66090e998cf7c7ddee3e565","plan":"84dfa59286c9eb22e0fe501833fa03992604b9c98aa898d017e7efe8e35d073f"}},"prev_hash":"24e33ef9ddb028f054baf6c9a8a17f86a2231dc16edd988dc26caf25febfcd8c","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"bb4da6ff58e502377e6ed25b080202dfecc4f1c354f4bb25ac9156acf0e9e2a0","signature":"769954d4eeb465e941cf049ae0c52a29ce7de4ad08f943d81e2fc5b006862659f4ced840378885642015ef90b37c63364c4ea372360e10f9f77d664365bf0d00"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d6c6361331796f14fee07c', '2026-12-31 04:18:46.921775+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 48, 'call.intent', '39ffd8e45cea6241db007404e49c5ab92b1b0a3ef3f307e4a6f637debd8627aa', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651d5b1e5652fb06b7602ee0c', 'run_0663e651d59f2581ef5cd184e0ae15', '{"type":"entry","version":1,"id":"led_0663e651d6c6361331796f14fee07c","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":48,"kind":"call.intent","session_id":"sess_0663e651d5b1e5652fb06b7602ee0c","run_id":"run_0663e651d59f2581ef5cd184e0ae15","time":"2026-12-31T04:18:46.921775Z","actor":"run_0663e651d59f2581ef5cd184e0ae15","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651d6a1afa079975acfbf44f7","attempt":1,"tool_digest":"f5caa4e363ffdc1a55d76eeaef27fafbfb8739965cfb569789ad7aa9b18fff83"},"digests":{"arguments":"3c4352744fa1bfec79d8d2f8d6bc6a15615de8370afeb4866d38d8aceb9c40cf","tool":"7a7c3e74c3412ae501de299218e6712f6189e65fc77f1f3faae6dddceb9b4a86"}},"prev_hash":"bb4da6ff58e502377e6ed25b080202dfecc4f1c354f4bb25ac9156acf0e9e2a0","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"39ffd8e45cea6241db007404e49c5ab92b1b0a3ef3f307e4a6f637debd8627aa","signature":"92bec1448060735ac44a8f31f29783854456287faea856695af559fc504bde67c901e7e3eafeb8b2e622eb44df4c88c6b7f929d152158b0a0e4d5cf6cddf6b09"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d8d387318317bb46d45895', '2026-12-31 04:18:47.056258+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 49, 'call.intent', '16ac8870a82bbed0c4ae108f302f8a7a621776b4354bbaf070841a354e7ea074', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651d5b1e5652fb06b7602ee0c', 'run_0663e651d59f2581ef5cd184e0ae15', '{"type":"entry","version":1,"id":"led_0663e651d8d387318317bb46d45895","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":49,"kind":"call.intent","session_id":"sess_0663e651d5b1e5652fb06b7602ee0c","run_id":"run_0663e651d59f2581ef5cd184e0ae15","time":"2026-12-31T04:18:47.056258Z","actor":"run_0663e651d59f2581ef5cd184e0ae15","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651d8ac972dfa27674027b475","connection_id":"conn_0663e6518f2652db8488b6d90d5dd8","attempt":1,"tool_digest":"5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546","rule_id":"rule_0663e65191c39a036ae6a037c131db"},"digests":{"arguments":"193286e64efe0c798f0feb616c30d3f644257cce20556901dc1200445ea7a5a2","tool":"1b944112ad93574de7cf756a6823cb62ba8024c3679812b109d275e3403acd57"}},"prev_hash":"39ffd8e45cea6241db007404e49c5ab92b1b0a3ef3f307e4a6f637debd8627aa","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"16ac8870a82bbed0c4ae108f302f8a7a621776b4354bbaf070841a354e7ea074","signature":"1d833ee3bbe5123baf4b09b5b67fb73c48700af83cec532679f9d6b5e78d249cc202aec4cdb5976244876a3e9ef4b65bf61bce5688aa7cffd855b458addc4b06"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d3f21bdc6d2d4a13597d14', '2026-12-31 04:18:46.736405+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 44, 'call.intent', 'bafb8117f672beebfc405e2ce856fa9f0be83866ec9858437e96966fb590c46c', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651d29ace265609da55bb56e8', 'run_0663e651d284e496ccadaa95508327', '{"type":"entry","version":1,"id":"led_0663e651d3f21bdc6d2d4a13597d14","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":44,"kind":"call.intent","session_id":"sess_0663e651d29ace265609da55bb56e8","run_id":"run_0663e651d284e496ccadaa95508327","time":"2026-12-31T04:18:46.736405Z","actor":"run_0663e651d284e496ccadaa95508327","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651d3bc08b9841c2242c995dc","connection_id":"conn_0663e6518f2652db8488b6d90d5dd8","attempt":1,"tool_digest":"5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546","rule_id":"rule_0663e65191c39a036ae6a037c131db"},"digests":{"arguments":"d2dcfd4a6d155d5992d32340130819ed7bfd6d43e1de33182256db29b28b6c99","tool":"79598ed10d325f118b7284409cd6dca59695b68db93fbd17c5c1e8a6f86416c9"}},"prev_hash":"96cad05bd220d962c0f826523c8edefed6d55eef4fc07bf2bcf26dd0ad233fe8","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"bafb8117f672beebfc405e2ce856fa9f0be83866ec9858437e96966fb590c46c","signature":"83802c0c6c46f0c82844186fb4b3a37e77b0a02b5f6bdd811a493d254642805744e3ab522665d2037a01791549251a7ff115518324c542f8a62127e0d4791a01"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d528b6078e3c1c1d6523be', '2026-12-31 04:18:46.815918+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 46, 'approval.requested', '24e33ef9ddb028f054baf6c9a8a17f86a2231dc16edd988dc26caf25febfcd8c', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651d29ace265609da55bb56e8', 'run_0663e651d284e496ccadaa95508327', '{"type":"entry","version":1,"id":"led_0663e651d528b6078e3c1c1d6523be","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":46,"kind":"approval.requested","session_id":"sess_0663e651d29ace265609da55bb56e8","run_id":"run_0663e651d284e496ccadaa95508327","time":"2026-12-31T04:18:46.815918Z","actor":"run_0663e651d284e496ccadaa95508327","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651d4bb266dda1f29890e2e0e","connection_id":"conn_0663e6518cd1c084389fd11a6f84d7","approval_id":"apr_0663e651d4eb45f1c8006c38e1e0e4","tool_digest":"5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546","approver":"user"},"digests":{"arguments":"e7ae9c83ea0ffb4d9420e2bc5b6b41ce71889c503586ef5e67499a637fbc5de1","tool":"47e70a37ca4cc0072841e788e966bd0bb3cde4c4aca182304e4611d7a3c1b6d9"}},"prev_hash":"5d7f1622128c635b4827ed8dbb1cbba4aa8555967a0f2ea11b2b22a99cfece12","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"24e33ef9ddb028f054baf6c9a8a17f86a2231dc16edd988dc26caf25febfcd8c","signature":"c1465fc9647ac83e11c109cff954b426e753c6c12d085826f7e00932dd9c3da15ba5dcaec19e2a29c848468d7fb01eefb9bbe9b6bfeb2281d92d37fae6a2bc05"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d8f9256403f50e56c23756', '2026-12-31 04:18:47.065887+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 50, 'call.outcome', '5cab8974f5b4ab030cd168910a1de541abdd326d104aa07e311735d6e570e2f7', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651d5b1e5652fb06b7602ee0c', 'run_0663e651d59f2581ef5cd184e0ae15', '{"type":"entry","version":1,"id":"led_0663e651d8f9256403f50e56c23756","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":50,"kind":"call.outcome","session_id":"sess_0663e651d5b1e5652fb06b7602ee0c","run_id":"run_0663e651d59f2581ef5cd184e0ae15","time":"2026-12-31T04:18:47.065887Z","actor":"run_0663e651d59f2581ef5cd184e0ae15","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651d8ac972dfa27674027b475","connection_id":"conn_0663e6518f2652db8488b6d90d5dd8","status":"succeeded","attempt":1,"duration_ms":2},"digests":{"result":"385bb8a35e8496f038833b1b11cc01c471291f9f4e07d82482a233d0aa10cf14","tool":"cac33e767b1dc6315958489acb53c6febd11d2dcfc791750997a0d61bd4eabfc"}},"prev_hash":"16ac8870a82bbed0c4ae108f302f8a7a621776b4354bbaf070841a354e7ea074","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"5cab8974f5b4ab030cd168910a1de541abdd326d104aa07e311735d6e570e2f7","signature":"731f0f12e51b3b2130ca4380bdbddff4b5ba59df2a5967db79bdb15985a1caccea17c10523b33643305c62e00cf1511b30e1b999bd2a2be185e94bca25c1bb0e"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651d96c533c7831ea54615693', '2026-12-31 04:18:47.095371+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 51, 'approval.requested', '09a9f9d5d4821a8b1c0167c4735a1f311eebb618ed204cdb37d17aa8a297423a', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651d5b1e5652fb06b7602ee0c', 'run_0663e651d59f2581ef5cd184e0ae15', '{"type":"entry","version":1,"id":"led_0663e651d96c533c7831ea54615693","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":51,"kind":"approval.requested","session_id":"sess_0663e651d5b1e5652fb06b7602ee0c","run_id":"run_0663e651d59f2581ef5cd184e0ae15","time":"2026-12-31T04:18:47.095371Z","actor":"run_0663e651d59f2581ef5cd184e0ae15","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651d9409ad7c0df980804deda","connection_id":"conn_0663e6518cd1c084389fd11a6f84d7","approval_id":"apr_0663e651d95ac9f0f5d81d3b454f15","tool_digest":"5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546","approver":"user"},"digests":{"arguments":"ceacc36741e7d329ecf89bb64844318e5374f38fa5a3a6d600fc8e4584fb91fd","tool":"692bf8d68399014f6c898c15eac5f764c91d271f4bc864381a9226035308224f"}},"prev_hash":"5cab8974f5b4ab030cd168910a1de541abdd326d104aa07e311735d6e570e2f7","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"09a9f9d5d4821a8b1c0167c4735a1f311eebb618ed204cdb37d17aa8a297423a","signature":"e8f1da2fdb5a60aafa3f98d6c0e2540f985d76d5feca0345d7d47148b0d2ec9d6d671533099de6ff4d34cd07e97484b681fd9b0e414d20b908190f1d6572730d"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651db50eac8f75ef57afb570f', '2026-12-31 04:18:47.219426+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 54, 'run.started', 'd8dddc294202e2a57f76534016085d4303dea6aad48a7fdb0a6e3a75cb074197', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651db322cb6c453bca2f058bd', 'run_0663e651db329163348c797dc36b45', '{"type":"entry","version":1,"id":"led_0663e651db50eac8f75ef57afb570f","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":54,"kind":"run.started","session_id":"sess_0663e651db322cb6c453bca2f058bd","run_id":"run_0663e651db329163348c797dc36b45","time":"2026-12-31T04:18:47.219426Z","actor":"run_0663e651d9c742b17b6a245ee3924b","actor_class":"agent","payload":{"facts":{"parent_run_id":"run_0663e651d9c742b17b6a245ee3924b"},"digests":{"input":"aa8907019443b9dc384c141bee4a04c4baa753ec1835551cef8f394efede87a4","plan":"b019843b194bd7133276b117862186d8e84ad772bbe0daf2dab6236da46a5d48"}},"prev_hash":"c5d498be82bd8408ec5a76cf5099c21be65755f5abe905de0a0987cdc84c712e","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"d8dddc294202e2a57f76534016085d4303dea6aad48a7fdb0a6e3a75cb074197","signature":"33ee045e8c35bd213f869043d5a5ca798218abeca4d1c8547a3aa16cf21ce0542e7c6c55d1128e03f2fb8f889c587961ea75703db490ad78a5551bcf2749a80d"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651db0f3dda05ed9456f5e574', '2026-12-31 04:18:47.202616+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 53, 'call.intent', 'c5d498be82bd8408ec5a76cf5099c21be65755f5abe905de0a0987cdc84c712e', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651d9e98f36c77ec6e3e0887c', 'run_0663e651d9c742b17b6a245ee3924b', '{"type":"entry","version":1,"id":"led_0663e651db0f3dda05ed9456f5e574","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":53,"kind":"call.intent","session_id":"sess_0663e651d9e98f36c77ec6e3e0887c","run_id":"run_0663e651d9c742b17b6a245ee3924b","time":"2026-12-31T04:18:47.202616Z","actor":"run_0663e651d9c742b17b6a245ee3924b","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651dadb66b93cb813e5d2a60f","attempt":1,"tool_digest":"357c4d6e786b136452460423a09a81581b71ca84d7998c998adb05bb0dfd1f15"},"digests":{"arguments":"4dc389f92d1d5f27281ebc9a706fb87ac54c0dfd76dc6081374874ee93e3afbf","tool":"2f6d33ae8ca3e8f87057961ad99c98d1a2b2a1bf895d2a0aa02ea75ea9777ff7"}},"prev_hash":"5afe5f9338fef80cc2cec46e77e483bf334c9f51213f31f0af0cea9e2fe86718","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"c5d498be82bd8408ec5a76cf5099c21be65755f5abe905de0a0987cdc84c712e","signature":"a5d67b30613be8e78107f5ca320108af9497b582525459c202d29d4ed677136a2b22ec3d5a1b7f08188393a1ff875f6cab6fc95052724a4e9b9afad97ea6ff08"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651dc6fb0af7969368e2ac68a', '2026-12-31 04:18:47.292843+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 55, 'approval.requested', '1cc16da3c0676e44650e1a1e9cfd1352f7cf37174c8fbc7a961869551f66b336', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651db322cb6c453bca2f058bd', 'run_0663e651db329163348c797dc36b45', '{"type":"entry","version":1,"id":"led_0663e651dc6fb0af7969368e2ac68a","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":55,"kind":"approval.requested","session_id":"sess_0663e651db322cb6c453bca2f058bd","run_id":"run_0663e651db329163348c797dc36b45","time":"2026-12-31T04:18:47.292843Z","actor":"run_0663e651db329163348c797dc36b45","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651dc44a64488fd6df2bd0b01","connection_id":"conn_0663e6518cd1c084389fd11a6f84d7","approval_id":"apr_0663e651dc630311c54971d39ef84a","tool_digest":"5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546","approver":"user"},"digests":{"arguments":"364311aba46fdc21437cf370135b4ed282eef66dbc3fe12e1d2a54b1012a71ce","tool":"05d347208ce5e165ce942d0e8b7e3fca596ebd2731981653a940989c0881f5d7"}},"prev_hash":"d8dddc294202e2a57f76534016085d4303dea6aad48a7fdb0a6e3a75cb074197","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"1cc16da3c0676e44650e1a1e9cfd1352f7cf37174c8fbc7a961869551f66b336","signature":"fe8052f45422a73fa21e6cf7bfd7babbd0ebe219ac6e56be008c790c0dda799bc076a34d43e32e84191c43207a1f9addd092ad427657dbe8f2705dee39790006"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651dce97c0ecc2055dd721c71', '2026-12-31 04:18:47.324022+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 56, 'run.started', 'a0ec3027270cad6bfd4c67a3513127e002fa9e7eb08cfec14860f5d27c797555', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651dcdd579cd8da3a93f082d4', 'run_0663e651dcd0cef8191133d2f2ec04', '{"type":"entry","version":1,"id":"led_0663e651dce97c0ecc2055dd721c71","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":56,"kind":"run.started","session_id":"sess_0663e651dcdd579cd8da3a93f082d4","run_id":"run_0663e651dcd0cef8191133d2f2ec04","time":"2026-12-31T04:18:47.324022Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{},"digests":{"input":"92893f7ad0575625e60ce1cb2ad764fe4f3c01e95e5f3e5e331358eea374fee7","plan":"c04ec0af8ee3bf7b2a36eb1fd3b8b75a87edfcce1c7a357ff8684486fc2ddae3"}},"prev_hash":"1cc16da3c0676e44650e1a1e9cfd1352f7cf37174c8fbc7a961869551f66b336","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"a0ec3027270cad6bfd4c67a3513127e002fa9e7eb08cfec14860f5d27c797555","signature":"308c94788cddd488045e08d2156c0e4155c1d711ad2546760fe9f3bb5739cf2b94ecaba5cff8fc3663ed025b1db0b4032a876e40799952a86938a2b1cca6cd03"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651ddee390ab00d6b08b3a5b9', '2026-12-31 04:18:47.390772+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 57, 'call.intent', '456a912e11b3fb85af965749fc2cc7cb22942f6d9fdf1408a1b47f9b9c42e272', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'sess_0663e651dcdd579cd8da3a93f082d4', 'run_0663e651dcd0cef8191133d2f2ec04', '{"type":"entry","version":1,"id":"led_0663e651ddee390ab00d6b08b3a5b9","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":57,"kind":"call.intent","session_id":"sess_0663e651dcdd579cd8da3a93f082d4","run_id":"run_0663e651dcd0cef8191133d2f2ec04","time":"2026-12-31T04:18:47.390772Z","actor":"run_0663e651dcd0cef8191133d2f2ec04","actor_class":"agent","payload":{"facts":{"call_id":"call_0663e651ddc353939f471b9ba89b7a","attempt":1,"tool_digest":"856c18b7772c32d1ce1646f4c7b93d4a2bf1d16beda27de5e67761e8daf0c7f8"},"digests":{"arguments":"0a8236f76999e246cb2a53b4912309e05412757f60cdec77d2812de2a5a429c8","tool":"6dac80cc9533f63fc94da3645f68417751fa28ee22d003fe463514bbe2719d7b"}},"prev_hash":"a0ec3027270cad6bfd4c67a3513127e002fa9e7eb08cfec14860f5d27c797555","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"456a912e11b3fb85af965749fc2cc7cb22942f6d9fdf1408a1b47f9b9c42e272","signature":"998f0c113c885060bb71f6b4a3eeb8bb91c55d2871c1538b902a65ae6f5b135127192c0ce27a0994161ff13f986b477ce17837c84128365621897e8b79ded909"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651dec80743f66e168a7477a9', '2026-12-31 04:18:47.446528+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 59, 'key.created', '22bde09147a1a1f7593d4cc0d7782fcb0b14f3145e83fdb668cbca096c9a2538', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651dec80743f66e168a7477a9","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":59,"kind":"key.created","session_id":null,"run_id":null,"time":"2026-12-31T04:18:47.446528Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"key_id":"key_0663e651debf02e09986b3c1dc8915","key_kind":"user","role":null,"scopes":["tools","runs","connections","usage"]},"digests":{}},"prev_hash":"933b10570b2875d0d9ebf66e3343ccb7284f089e349aedae534d2fa1ef9a5b8e","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"22bde09147a1a1f7593d4cc0d7782fcb0b14f3145e83fdb668cbca096c9a2538","signature":"252ac7b88e1842bcefc126464b9b8bbd7215b8e186821af062875f68c38f4ad8bef5dac0cc194181bdd334eb06a669d3d566647ce910bc08c1c2f4230331480d"}');
INSERT INTO public.ledger_entries VALUES ('led_0663e651de73b2051a163edeb63f6d', '2026-12-31 04:18:47.424941+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 58, 'approval.requested', '933b10570b2875d0d9ebf66e3343ccb7284f089e349aedae534d2fa1ef9a5b8e', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, '{"type":"entry","version":1,"id":"led_0663e651de73b2051a163edeb63f6d","chain":"usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9","step":58,"kind":"approval.requested","session_id":null,"run_id":null,"time":"2026-12-31T04:18:47.424941Z","actor":"usr_0663e6518cb3fe018e2d2a2fe8fae8","actor_class":"user","payload":{"facts":{"call_id":"call_0663e651de4a62baaa93d507149b55","connection_id":"conn_0663e6518cd1c084389fd11a6f84d7","approval_id":"apr_0663e651de677a65f6b9f4a047eeda","tool_digest":"5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546","approver":"user"},"digests":{"arguments":"8c681114974f5c98b7d0d03658b8545021cf2bf3a79c7b6823ef60b284cc984d","tool":"76181f120ebf5b407b1e8dad07180625e1b45ff7bfc91efeb166f7f7bb19b154"}},"prev_hash":"456a912e11b3fb85af965749fc2cc7cb22942f6d9fdf1408a1b47f9b9c42e272","key_id":"lk_455bfb71a2caab75dd65d0e53b7ba338","hash":"933b10570b2875d0d9ebf66e3343ccb7284f089e349aedae534d2fa1ef9a5b8e","signature":"736561153061b9f866f002070c5a244bc2fa09df699c856450675ad11ea2e58450e27226a4d32974410d0d8aa4f2fe606aed0b94b284603b5943813a99a4370d"}');


INSERT INTO public.ledger_keys VALUES ('lk_455bfb71a2caab75dd65d0e53b7ba338', '2026-12-31 04:18:41.998321+00', 1, '2105fdf4e6a19468dccad94057c06cc1370d730c5cae187d2dc125169879893f', 'v1.3fac7693d538.bv9hzKfx1f02ybzGtDmgC8CZL9U5CZojOAXwFEH+6sbVfDsBStU+QVxmNShBUJbvukHW40io2m2bgWV+KcPVsZmTsVW+gJMovAMHwjmNyyEu8wGGOSUIetvZiKY=', NULL);


INSERT INTO public.ledger_names VALUES ('deployment', NULL, NULL);
INSERT INTO public.ledger_names VALUES ('usr_0663e6518cb3fe018e2d2a2fe8fae8@team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme');
INSERT INTO public.ledger_names VALUES ('usr_0663e65190b3954dc27b77f3ece845@team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme');
INSERT INTO public.ledger_names VALUES ('team_0663e6518cb3b3c31e9c25444d1be9', NULL, 'acme');


INSERT INTO public.ledger_salts VALUES ('led_0663e6518dc1b60d09ad79dc076fe0', '481edc59262cc275bd8ee29a32e21182', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e6518ef50fcda394a230e2f713', '7cf12ff6fe04e6f09b354d6a04a62680', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e6518fa76dc0b5856aadc9d296', '08d57b2ca56d1ca6d8132cfff3730347', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e6518fa894a99e58b2129bfeae', 'bfdc8008c671fd6798566c7efb03b7d7', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651903c50311c5298c2d4fb06', '8180ce646446bc97c31e3f5ac3747510', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651903dac5dda5d7d3859d97a', 'f4113b33abdaf2da83ca9af4767400e9', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e6519117f0c9160b8b92bd0cac', '29a5a0d44e83632d53c85aadfac31f00', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e6519119169741090a4dbb5760', '020f81a7338eec1abf5fdf29b9a6e7c4', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e65191ebbda2d7f038211defff', 'fe0f0ad5f83a272227c904843cc1c2f1', 'myfiles.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e6519283018a3880ac9454f7ac', 'eaf63251ed89f3425a756ad0eaa8b76f', 'notes.echo');
INSERT INTO public.ledger_salts VALUES ('led_0663e65192d1561b150d0b2e156014', 'cea19e803b85b83b87ad8521316a337a', 'future.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e6519317207fd40d94735f3990', '97884224688a7c0ac19302c95f5cdc8f', 'future.echo');
INSERT INTO public.ledger_salts VALUES ('led_0663e651936102c796fc7d5a6c4fc4', 'f7f65713647998c30d7aa4bdd48b46a9', 'notes.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e65193aea98b116551e6b4504f', 'f8f43048c28dc2ef9f164f55af5e8fd3', 'notes.read_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e6519404a35563fb112a6bcc02', 'b5c93138239022c9b31aa2d26ed73e71', 'echo');
INSERT INTO public.ledger_salts VALUES ('led_0663e65195e3cd9e5ac73eaf790069', '07de2529d10749cf68285e66993fcc0b', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e6519643dc726fe9d114adfa2e', '7a5bbc52e4ffd57c97a0ec42e96c4f18', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651967619f8b6804dd84bf03d', '13dfee7aeeebe6b031b95f157ac54f46', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e65196ad2a9d31e8704a77da42', '37de4007e44d551cc55271c78bc9000b', 'write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e65196ae0c65c8e8364abe8727', '213fa3d2d380824c200f9408c5609c36', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e65196ebfb83a0e62d05e20638', 'a21b10f461cc631fb55cbdb9f970997b', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e65197217b7d2e3d866c47094e', 'a10e2876626a7768e95d8fc160be1dd1', 'notes.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e65197227990a9a4ee962c60f3', 'a1738cde720d251bdefb1155d35167e5', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e65197552079991a2e1044e9ff', 'd386839de13f649f7949e60e839859f1', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e6519783425520ae8ad33fe796', '73c96bfd91dcc9dc06e2a66f272f6142', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e65197e9065c80cba05eb49b19', '6387d98997de917470aa653b72c9e753', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651982ba1877b84f2239c37da', '57c55f29f82258e9cfdc9c020382991b', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e65198668f14a0c06e2bdede9d', '822b0e29551205b8b36a4f293881b673', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651991eff339f3dc18f47e12a', '6109d911153643cb2dad200b28bf5d97', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e65199a517e64adfdb3b30bb06', '176b8817d00b5964b225e9879c6c6c18', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651c622a5171b82ff44960b46', 'ca37861e058a1f54b6ef56abb696cd71', 'deputize.remember');
INSERT INTO public.ledger_salts VALUES ('led_0663e651c6897dd6267bd1f2a3bf1c', '66394dd35be529c1086d4208e432bcbd', 'deputize.remember');
INSERT INTO public.ledger_salts VALUES ('led_0663e651c765a4c1e6a6c1c6925a23', '18a43b20500145bf5b5fd68fe9518763', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651c7df4d6281ae818e530246', 'ddcbdeb3e9c46b3e7e8ac6f583db8a0d', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651c9079ad735baa1e87122e6', '5ea01ff9639d15523132b536c23dca66', 'deputize.remember');
INSERT INTO public.ledger_salts VALUES ('led_0663e651c938ce3308fdc1f8789976', '18ec227f708ec1b71c32cc28b8856928', 'deputize.remember');
INSERT INTO public.ledger_salts VALUES ('led_0663e651c9bff5ca43c213cff3fe51', '13a0a507dc84b4b94ab3227895de08ec', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651ca1c081c41286eff613295', 'e42656b010d41187b458622ec98e9e5c', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651cb059c3b29424c45d415d8', '81605167f0b249abd16b44c2ca9dc935', 'deputize.remember');
INSERT INTO public.ledger_salts VALUES ('led_0663e651cb29b602cee660ab48e051', 'b4b8ec9e198e1720ca46e27f7cb0bce2', 'deputize.remember');
INSERT INTO public.ledger_salts VALUES ('led_0663e651cba6d1acb5db21771bb9d1', 'fffbcb4ff5441dc8072a8d3530613f60', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651cbe86dbeca644af0e5cd4a', 'e8b6f65f15e7493087a86d2a783cf6d1', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651ccdc2c44803fff359b7838', 'e37f86dfb8f268ff3291539ce6028676', 'deputize.remember');
INSERT INTO public.ledger_salts VALUES ('led_0663e651cd1556c1522425e27434bc', '21cbb18660c3a691b02605d8b4af7dbf', 'deputize.remember');
INSERT INTO public.ledger_salts VALUES ('led_0663e651cd9cf48fab538f7d8f3213', '12536d3aed5d157c28477369e298896d', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651ce02d6cd58a4c202d06f8b', '2b44f356efe7d0b566bdabd17033a873', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651cee6b8eb316152616c4385', '3836d7d3e8c3efc9408c14ac2bec3055', 'deputize.remember');
INSERT INTO public.ledger_salts VALUES ('led_0663e651cf0da9493a87dc6f41fd15', '166362ab142905bbb30af8c9857f5ae3', 'deputize.remember');
INSERT INTO public.ledger_salts VALUES ('led_0663e651cf6f5cb0842e6fa87ab28b', '263ad94d91f7a18ee97c15e28efc8e95', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651cfcfb9f0d9fd8e3479e655', '602689563c37dcb0ae975724e5488a35', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651d04b95632ca7631dd06d88', '9ea2d01277657610a5d62bb32e236928', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651d1010f90cf71bb9a1f1d0a', '3bd044c7a94e498e94657a500a164edd', 'hosted.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d197e23c45b5bf54ffe6f8', '8f01b5b866fac9b65f45d4bcaccbcd4a', 'hosted.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d19907d92c95a225dcf3ce', 'efa365d0acba2288e1971ed118462ce1', 'hosted.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d22ccf24ce41f7616e2f59', 'c3ba486ae38babecdbff61be07f4e424', 'hosted.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d261256e27b5add76cba4d', '90859167ee6ebb663a7921e63da42315', 'hosted.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d2cba6202ad197a88ad2ee', 'a2b936b5997486d7663a2cda2be1466f', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651d3f21bdc6d2d4a13597d14', '46d5415baf538d5dad2da30ab6c3bc66', 'myfiles.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d4340daa69d072309adb92', '46abf52fac68153ac9c115d96ca2d22e', 'myfiles.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d528b6078e3c1c1d6523be', '8f0dfb1823de8ed90eda901ae52a8900', 'notes.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d5c4e75e1c5f357b7890b3', '518d015fe7a330d14260eb1dca9b9fdf', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651d6c6361331796f14fee07c', 'fd9f9219e491e0f48eafe8ead49b1c00', 'deputize.run_code');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d8d387318317bb46d45895', 'ac31653cec3e5e9460d06dc6df467063', 'myfiles.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d8f9256403f50e56c23756', '3c3a766f74e91d8015a5a12be94de5fd', 'myfiles.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d96c533c7831ea54615693', '192b02d4cf233b02f48c7db11a24b36a', 'notes.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651d9f68567633329bf9de97d', '475b1a94db292a9f22940864b28e8e49', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651db0f3dda05ed9456f5e574', 'ddd538be1f076baadef47671a389b976', 'deputize.delegate');
INSERT INTO public.ledger_salts VALUES ('led_0663e651db50eac8f75ef57afb570f', '1f8a985720f7057936b5ad2eeb40ba21', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651dc6fb0af7969368e2ac68a', 'f0687afede121c734dd2f9663eefd21d', 'notes.write_note');
INSERT INTO public.ledger_salts VALUES ('led_0663e651dce97c0ecc2055dd721c71', '534e0148295fed31e4871806bf225285', NULL);
INSERT INTO public.ledger_salts VALUES ('led_0663e651ddee390ab00d6b08b3a5b9', '64b81c8d1eb4e12e185c04518ca0c2f7', 'deputize.ask_user');
INSERT INTO public.ledger_salts VALUES ('led_0663e651de73b2051a163edeb63f6d', '2f35b49f08d584427b3f8c8bec9784bb', 'notes.write_note');


INSERT INTO public.memories VALUES ('mem_0663e651c64a053b70c9bfb47b4e48', '2026-12-31 04:18:45.84147+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'scribe', 'Ada likes tea.', '2026-12-31 04:18:45.841439+00');
INSERT INTO public.memories VALUES ('mem_0663e651c91f3a3fbc72e87b3ae246', '2026-12-31 04:18:46.027109+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'helper', 'Ada works late.', '2026-12-31 04:18:46.027087+00');
INSERT INTO public.memories VALUES ('mem_0663e651cb17f9ece010327daab759', '2026-12-31 04:18:46.156322+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'retired', 'The old vault code is 1234.', '2026-12-31 04:18:46.156302+00');
INSERT INTO public.memories VALUES ('mem_0663e651ccf83cec1de227e2e3cf53', '2026-12-31 04:18:46.279284+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', '', 'Ada lives in Lyon.', '2026-12-31 04:18:46.279254+00');
INSERT INTO public.memories VALUES ('mem_0663e651cefb38573e454c162402c7', '2026-12-31 04:18:46.411104+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'helper', 'Bob likes coffee.', '2026-12-31 04:18:46.411083+00');


INSERT INTO public.messages VALUES ('msg_0663e651996d517d815026ae91a8f9', '2026-12-31 04:18:42.90175+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e6519968f446e0ef9d8022fec3', 0, 'run_0663e651993b4f8befe1d4133c151e', 1, '{"role":"user","content":[{"type":"text","text":"[[\"remember\", {\"text\": \"Ada likes tea.\"}]]"}]}');
INSERT INTO public.messages VALUES ('msg_0663e651c5692776d07f80c238f72d', '2026-12-31 04:18:45.783914+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e6519968f446e0ef9d8022fec3', 1, 'run_0663e651993b4f8befe1d4133c151e', 1, '{"role":"assistant","content":[{"type":"tool_call","id":"call_60799c8395d94af6ba515050","name":"remember","arguments":{"text":"Ada likes tea."}}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"tool_calls"}');
INSERT INTO public.messages VALUES ('msg_0663e651c6a6051d4f44c40b346046', '2026-12-31 04:18:45.865039+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e6519968f446e0ef9d8022fec3', 2, 'run_0663e651993b4f8befe1d4133c151e', 1, '{"role":"tool","tool_call_id":"call_60799c8395d94af6ba515050","name":"remember","content":[{"type":"text","text":"Remembered."}],"is_error":false}');
INSERT INTO public.messages VALUES ('msg_0663e651c714ca66282b3f35e88c26', '2026-12-31 04:18:45.893383+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e6519968f446e0ef9d8022fec3', 3, 'run_0663e651993b4f8befe1d4133c151e', 1, '{"role":"assistant","content":[{"type":"text","text":"Remembered."}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"end"}');
INSERT INTO public.messages VALUES ('msg_0663e651c7cdebf3c7aca3de6505c4', '2026-12-31 04:18:45.94076+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651c7ccec71f312f69689bffa', 0, 'run_0663e651c7b041f68608f9e1d1c79f', 1, '{"role":"user","content":[{"type":"text","text":"[[\"remember\", {\"text\": \"Ada works late.\"}]]"}]}');
INSERT INTO public.messages VALUES ('msg_0663e651c8cdfac944be168bc73f93', '2026-12-31 04:18:46.00634+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651c7ccec71f312f69689bffa', 1, 'run_0663e651c7b041f68608f9e1d1c79f', 1, '{"role":"assistant","content":[{"type":"tool_call","id":"call_f916a8b9f46b451cbed94647","name":"remember","arguments":{"text":"Ada works late."}}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"tool_calls"}');
INSERT INTO public.messages VALUES ('msg_0663e651c95169b895886df93cd9f2', '2026-12-31 04:18:46.039985+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651c7ccec71f312f69689bffa', 2, 'run_0663e651c7b041f68608f9e1d1c79f', 1, '{"role":"tool","tool_call_id":"call_f916a8b9f46b451cbed94647","name":"remember","content":[{"type":"text","text":"Remembered."}],"is_error":false}');
INSERT INTO public.messages VALUES ('msg_0663e651c9984d5f3348818359f70d', '2026-12-31 04:18:46.058109+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651c7ccec71f312f69689bffa', 3, 'run_0663e651c7b041f68608f9e1d1c79f', 1, '{"role":"assistant","content":[{"type":"text","text":"Remembered."}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"end"}');
INSERT INTO public.messages VALUES ('msg_0663e651ca0b0d27a3b22e6e5d60f1', '2026-12-31 04:18:46.087478+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651ca0a11091fdf2ec6482f95', 0, 'run_0663e651c9ee4db34ea7ea52da995a', 1, '{"role":"user","content":[{"type":"text","text":"[[\"remember\", {\"text\": \"The old vault code is 1234.\"}]]"}]}');
INSERT INTO public.messages VALUES ('msg_0663e651cad87b0ffeacae1e287075', '2026-12-31 04:18:46.140068+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651ca0a11091fdf2ec6482f95', 1, 'run_0663e651c9ee4db34ea7ea52da995a', 1, '{"role":"assistant","content":[{"type":"tool_call","id":"call_611d2a76519c44268ac318bb","name":"remember","arguments":{"text":"The old vault code is 1234."}}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"tool_calls"}');
INSERT INTO public.messages VALUES ('msg_0663e651cb4441f8268021f386c41c', '2026-12-31 04:18:46.167682+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651ca0a11091fdf2ec6482f95', 2, 'run_0663e651c9ee4db34ea7ea52da995a', 1, '{"role":"tool","tool_call_id":"call_611d2a76519c44268ac318bb","name":"remember","content":[{"type":"text","text":"Remembered."}],"is_error":false}');
INSERT INTO public.messages VALUES ('msg_0663e651cb8b96fd0159b2ce578f84', '2026-12-31 04:18:46.185921+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651ca0a11091fdf2ec6482f95', 3, 'run_0663e651c9ee4db34ea7ea52da995a', 1, '{"role":"assistant","content":[{"type":"text","text":"Remembered."}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"end"}');
INSERT INTO public.messages VALUES ('msg_0663e651cbdb14fa3e3d98b8757114', '2026-12-31 04:18:46.206253+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651cbda5e51b40bea8f160ada', 0, 'run_0663e651cbcbb1b1e785b1657a9f22', 1, '{"role":"user","content":[{"type":"text","text":"[[\"remember\", {\"text\": \"Ada lives in Lyon.\"}]]"}]}');
INSERT INTO public.messages VALUES ('msg_0663e651cca4d6874af6d1f35b1bf4', '2026-12-31 04:18:46.257927+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651cbda5e51b40bea8f160ada', 1, 'run_0663e651cbcbb1b1e785b1657a9f22', 1, '{"role":"assistant","content":[{"type":"tool_call","id":"call_ec89c804792e4da59f93ea59","name":"remember","arguments":{"text":"Ada lives in Lyon."}}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"tool_calls"}');
INSERT INTO public.messages VALUES ('msg_0663e651cd2b8497aa778062abad0f', '2026-12-31 04:18:46.29243+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651cbda5e51b40bea8f160ada', 2, 'run_0663e651cbcbb1b1e785b1657a9f22', 1, '{"role":"tool","tool_call_id":"call_ec89c804792e4da59f93ea59","name":"remember","content":[{"type":"text","text":"Remembered."}],"is_error":false}');
INSERT INTO public.messages VALUES ('msg_0663e651cd75a1194af705a9b2a1e0', '2026-12-31 04:18:46.311403+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651cbda5e51b40bea8f160ada', 3, 'run_0663e651cbcbb1b1e785b1657a9f22', 1, '{"role":"assistant","content":[{"type":"text","text":"Remembered."}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"end"}');
INSERT INTO public.messages VALUES ('msg_0663e651cdf17defbdf0bf284a4d67', '2026-12-31 04:18:46.343141+00', 'usr_0663e65190b3954dc27b77f3ece845', 'sess_0663e651cdf085444118dcb005e6cc', 0, 'run_0663e651cdd8bfb1158ff78967c39d', 1, '{"role":"user","content":[{"type":"text","text":"[[\"remember\", {\"text\": \"Bob likes coffee.\"}]]"}]}');
INSERT INTO public.messages VALUES ('msg_0663e651ceafb13e17ca7ec67d3aef', '2026-12-31 04:18:46.391775+00', 'usr_0663e65190b3954dc27b77f3ece845', 'sess_0663e651cdf085444118dcb005e6cc', 1, 'run_0663e651cdd8bfb1158ff78967c39d', 1, '{"role":"assistant","content":[{"type":"tool_call","id":"call_fc8879fa770643ff919054c2","name":"remember","arguments":{"text":"Bob likes coffee."}}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"tool_calls"}');
INSERT INTO public.messages VALUES ('msg_0663e651cf222502fb9562679cc1ba', '2026-12-31 04:18:46.421095+00', 'usr_0663e65190b3954dc27b77f3ece845', 'sess_0663e651cdf085444118dcb005e6cc', 2, 'run_0663e651cdd8bfb1158ff78967c39d', 1, '{"role":"tool","tool_call_id":"call_fc8879fa770643ff919054c2","name":"remember","content":[{"type":"text","text":"Remembered."}],"is_error":false}');
INSERT INTO public.messages VALUES ('msg_0663e651cf5b30b01b88857715db85', '2026-12-31 04:18:46.435671+00', 'usr_0663e65190b3954dc27b77f3ece845', 'sess_0663e651cdf085444118dcb005e6cc', 3, 'run_0663e651cdd8bfb1158ff78967c39d', 1, '{"role":"assistant","content":[{"type":"text","text":"Remembered."}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"end"}');
INSERT INTO public.messages VALUES ('msg_0663e651d29be9e93ec6afb7e9916a', '2026-12-31 04:18:46.648843+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651d29ace265609da55bb56e8', 0, 'run_0663e651d284e496ccadaa95508327', 1, '{"role":"user","content":[{"type":"text","text":"[[\"myfiles__write_note\", {\"key\": \"run\", \"text\": \"hello\"}], [\"notes__write_note\", {\"key\": \"run\", \"text\": \"hello\"}], [\"myfiles__write_note\", {\"key\": \"later\", \"text\": \"hello\"}]]"}]}');
INSERT INTO public.messages VALUES ('msg_0663e651d39fa68ea1c8f270eaca53', '2026-12-31 04:18:46.715368+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651d29ace265609da55bb56e8', 1, 'run_0663e651d284e496ccadaa95508327', 1, '{"role":"assistant","content":[{"type":"tool_call","id":"call_aa95f08ce2164f59a24117a0","name":"myfiles__write_note","arguments":{"key":"run","text":"hello"}}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"tool_calls"}');
INSERT INTO public.messages VALUES ('msg_0663e651d450e9a84e6987417fd6aa', '2026-12-31 04:18:46.760754+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651d29ace265609da55bb56e8', 2, 'run_0663e651d284e496ccadaa95508327', 1, '{"role":"tool","tool_call_id":"call_aa95f08ce2164f59a24117a0","name":"myfiles__write_note","content":[{"type":"text","text":"Saved."}],"is_error":false}');
INSERT INTO public.messages VALUES ('msg_0663e651d68e1f2f9fd30ca4de166a', '2026-12-31 04:18:46.907548+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651d5b1e5652fb06b7602ee0c', 1, 'run_0663e651d59f2581ef5cd184e0ae15', 1, '{"role":"assistant","content":[{"type":"tool_call","id":"call_7b31d37c8169419a8c691b3a","name":"run_code","arguments":{"code":"await myfiles__write_note(key=\"program\", text=\"before the wait\")\nkept = 6 * 7\nawait notes__write_note(key=\"program\", text=f\"after the wait: {kept}\")\nkept\n"}}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"tool_calls"}');
INSERT INTO public.messages VALUES ('msg_0663e651daca271d7d440d52b3f7b3', '2026-12-31 04:18:47.184992+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651d9e98f36c77ec6e3e0887c', 1, 'run_0663e651d9c742b17b6a245ee3924b', 1, '{"role":"assistant","content":[{"type":"tool_call","id":"call_77968b84297944b98161e886","name":"delegate","arguments":{"agent":"clerk","task":"[[\"notes__write_note\", {\"key\": \"child\", \"text\": \"hello\"}]]"}}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"tool_calls"}');
INSERT INTO public.messages VALUES ('msg_0663e651db333a6a709ccf5ad80311', '2026-12-31 04:18:47.211932+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651db322cb6c453bca2f058bd', 0, 'run_0663e651db329163348c797dc36b45', 1, '{"role":"user","content":[{"type":"text","text":"[[\"notes__write_note\", {\"key\": \"child\", \"text\": \"hello\"}]]"}]}');
INSERT INTO public.messages VALUES ('msg_0663e651dc36cf48c5b613d85d8e93', '2026-12-31 04:18:47.278335+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651db322cb6c453bca2f058bd', 1, 'run_0663e651db329163348c797dc36b45', 1, '{"role":"assistant","content":[{"type":"tool_call","id":"call_c15407efe738414b91548fc6","name":"notes__write_note","arguments":{"key":"child","text":"hello"}}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"tool_calls"}');
INSERT INTO public.messages VALUES ('msg_0663e651ddb43d3163a1f36483b95d', '2026-12-31 04:18:47.375996+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651dcdd579cd8da3a93f082d4', 1, 'run_0663e651dcd0cef8191133d2f2ec04', 1, '{"role":"assistant","content":[{"type":"tool_call","id":"call_409d5569d8be4767a359c13f","name":"ask_user","arguments":{"question":"Which colour?"}}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"tool_calls"}');
INSERT INTO public.messages VALUES ('msg_0663e651d4a7ffe6b1f292e6b78baf', '2026-12-31 04:18:46.783026+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651d29ace265609da55bb56e8', 3, 'run_0663e651d284e496ccadaa95508327', 1, '{"role":"assistant","content":[{"type":"tool_call","id":"call_37dcdb6675a34c87ab3574d8","name":"notes__write_note","arguments":{"key":"run","text":"hello"}}],"model":"anthropic:claude-sonnet-4-6","stop_reason":"tool_calls"}');
INSERT INTO public.messages VALUES ('msg_0663e651d5b2e202ccba73e634af91', '2026-12-31 04:18:46.851342+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651d5b1e5652fb06b7602ee0c', 0, 'run_0663e651d59f2581ef5cd184e0ae15', 1, '{"role":"user","content":[{"type":"text","text":"[[\"run_code\", {\"code\": \"await myfiles__write_note(key=\\\"program\\\", text=\\\"before the wait\\\")\\nkept = 6 * 7\\nawait notes__write_note(key=\\\"program\\\", text=f\\\"after the wait: {kept}\\\")\\nkept\\n\"}]]"}]}');
INSERT INTO public.messages VALUES ('msg_0663e651d9eab380a18be55dd1d7fc', '2026-12-31 04:18:47.127763+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651d9e98f36c77ec6e3e0887c', 0, 'run_0663e651d9c742b17b6a245ee3924b', 1, '{"role":"user","content":[{"type":"text","text":"[[\"delegate\", {\"agent\": \"clerk\", \"task\": \"[[\\\"notes__write_note\\\", {\\\"key\\\": \\\"child\\\", \\\"text\\\": \\\"hello\\\"}]]\"}]]"}]}');
INSERT INTO public.messages VALUES ('msg_0663e651dcde0e7d9465526b22c5bc', '2026-12-31 04:18:47.321136+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'sess_0663e651dcdd579cd8da3a93f082d4', 0, 'run_0663e651dcd0cef8191133d2f2ec04', 1, '{"role":"user","content":[{"type":"text","text":"[[\"ask_user\", {\"question\": \"Which colour?\"}]]"}]}');


INSERT INTO public.oauth_flows VALUES ('flow_0663e6518dac2c5e4a25b740eb7575', '2026-12-31 04:18:42.131733+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'conn_0663e6518cd1c084389fd11a6f84d7', 'done', '173ff0f11f29e8af489667553c82ad72d9633fe1be4568b6b61c98e934d212b3', NULL, 'http://127.0.0.1/connected', '2026-12-31 04:33:42.164351+00', NULL, 'eeba7941192b963577c1690fe3bfecfdc4e39de98d8603ec8ee5cc2139453096', '2026-12-31 04:19:42.164348+00', 'proc_0663e651847168c49c83c8c344e07c/turn_0663e6518e650be37720fd445216db');


INSERT INTO public.oauth_registrations VALUES ('reg_0663e6518d6bb6ac117de47f66e239', '2026-12-31 04:18:42.114528+00', '38ec9c2954d7d3cac779bea5a5f31d50e306222bed406617ffebad14002f7796', 'v1.3fac7693d538.Df7DAz4laXVWz2rXrhJWuli9ogPyCihL1+W7SHTMQA92bmlVF5wMlaQ2Qc18Bu9rQyd3tGVJmRYQCZETe3cZeoBiDoKq1Omnnl1XH/rc3MbyU12B7Zm3bNc/Azpu8eNvxIO/QcZQ427q+70I0ucsqXDb46WtbqRFGSB7kCPgn98+Hyp0GScha+yVoYE51nE1utZ6c05JNJfs9j1jiIQvepNWWYDwtCvwv8u/yDgAkce92bnJ132MFkiusQ5n/SLaDohJmTpgD/9ovZ8BVbgyOb5v7qGN2W27FvLq8pka');


INSERT INTO public.quotas VALUES ('quo_0663e65198962b2d6987c11324331d', '2026-12-31 04:18:42.84713+00', 'team', 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, NULL, 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'tokens', 'month', '1000000000', 'UTC', 0.8);


INSERT INTO public.rule_sets VALUES ('team_0663e6518cb3b3c31e9c25444d1be9', NULL, 'rules_0663e65193fda37382d0e0c1d89553');
INSERT INTO public.rule_sets VALUES ('deployment', NULL, 'rules_0663e65196a3c0b3fe0e8b9cb243b6');
INSERT INTO public.rule_sets VALUES ('usr_0663e6518cb3fe018e2d2a2fe8fae8', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'rules_0663e65197184e7ad800f23a7eae88');


INSERT INTO public.rules VALUES ('rule_0663e65191c39a036ae6a037c131db', '2026-12-31 04:18:42.399183+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'user', NULL, NULL, 'myfiles.write_note', 'allow', 'user', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.rules VALUES ('rule_0663e651927328ad07942e2b9ceba7', '2026-12-31 04:18:42.444111+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'user', NULL, NULL, 'notes.echo', 'deny', 'user', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.rules VALUES ('rule_0663e65192c7aa0d3e3c2b4a49be74', '2026-12-31 04:18:42.465736+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'user', NULL, NULL, 'future.write_note', 'allow', 'user', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.rules VALUES ('rule_0663e651930f3d62d0a4564f37594a', '2026-12-31 04:18:42.484052+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'user', NULL, NULL, 'future.echo', 'deny', 'user', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.rules VALUES ('rule_0663e651935767a4ce86218b33a2a7', '2026-12-31 04:18:42.502536+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'agent', 'future', NULL, 'notes.write_note', 'allow', 'user', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.rules VALUES ('rule_0663e65193a46dc0c267ef27c85e7b', '2026-12-31 04:18:42.522257+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'agent', 'future', NULL, 'notes.read_note', 'deny', 'user', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.rules VALUES ('rule_0663e65193fb8274a133207bdea8cf', '2026-12-31 04:18:42.544551+00', NULL, 'team_0663e6518cb3b3c31e9c25444d1be9', NULL, 'acme', 'team_0663e6518cb3b3c31e9c25444d1be9', 'team', NULL, 'files', 'echo', 'deny', 'user', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.rules VALUES ('rule_0663e65196a16017b8f6687488a10e', '2026-12-31 04:18:42.718095+00', NULL, NULL, NULL, NULL, 'deployment', 'agent', 'helper', 'files', 'write_note', 'allow', 'user', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.rules VALUES ('rule_0663e65197169d45114801b1fcfe12', '2026-12-31 04:18:42.748095+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'agent', 'scribe', NULL, 'notes.write_note', 'allow', 'user', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.rules VALUES ('rule_0663e651d179efdb8d31f8be025dc2', '2026-12-31 04:18:46.574633+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'user', NULL, NULL, 'hosted.write_note', 'allow', 'user', NULL, NULL, 'conn_0663e6518fdd21cbbdfa0ef87db0fc', '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', NULL);


INSERT INTO public.runs VALUES ('run_0663e651c9ee4db34ea7ea52da995a', '2026-12-31 04:18:46.087386+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'completed', '{}', 3, NULL, NULL, NULL, NULL, '2026-12-31 04:18:46.18623+00', NULL, 'sess_0663e651ca0a11091fdf2ec6482f95', 'retired', 1, 'anthropic:claude-sonnet-4-6', NULL, NULL, NULL, false, false, '{"code_mode":false,"code_limits":{"seconds":10.0,"memory_mb":128,"output_chars":20000,"calls":100},"tool_search":null,"workspace":false,"memory":true,"skills":[],"compaction":{"auto":true,"threshold":0.8,"keep_tokens":20000,"window":null,"instructions":""},"reminders":[],"model":"anthropic:claude-sonnet-4-6","fallback_models":[],"model_settings":{"max_tokens":null,"temperature":null,"top_p":null,"thinking":null},"instructions":"","connections":null,"allow_tools":null,"deny_tools":[],"tool_options":{},"max_parallel_calls":4,"host_tools":[],"ask_user":false,"sub_agents":[],"spawn_agents":false,"output_schema":null,"output_repairs":1,"budget":{"turns":50,"tokens":null,"cost_usd":null,"seconds":null},"patience":315360000.0,"agent":"retired","agent_version":1,"variables":{},"ancestors":[],"chore":null,"pinned":{}}', 2, 0, 0.07291611400000875, '[]', '[]', '"Remembered."', NULL, '2026-12-31 04:18:46.102464+00');
INSERT INTO public.runs VALUES ('run_0663e651993b4f8befe1d4133c151e', '2026-12-31 04:18:42.901052+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'completed', '{}', 3, NULL, NULL, NULL, NULL, '2026-12-31 04:18:45.895692+00', NULL, 'sess_0663e6519968f446e0ef9d8022fec3', 'scribe', 1, 'anthropic:claude-sonnet-4-6', NULL, NULL, NULL, false, false, '{"code_mode":false,"code_limits":{"seconds":10.0,"memory_mb":128,"output_chars":20000,"calls":100},"tool_search":null,"workspace":false,"memory":true,"skills":[],"compaction":{"auto":true,"threshold":0.8,"keep_tokens":20000,"window":null,"instructions":""},"reminders":[],"model":"anthropic:claude-sonnet-4-6","fallback_models":[],"model_settings":{"max_tokens":null,"temperature":null,"top_p":null,"thinking":null},"instructions":"You keep notes.","connections":null,"allow_tools":["notes.*"],"deny_tools":[],"tool_options":{},"max_parallel_calls":4,"host_tools":[],"ask_user":false,"sub_agents":[],"spawn_agents":false,"output_schema":null,"output_repairs":1,"budget":{"turns":50,"tokens":null,"cost_usd":null,"seconds":null},"patience":315360000.0,"agent":"scribe","agent_version":1,"variables":{},"ancestors":[],"chore":null,"pinned":{}}', 2, 0, 2.9156109900000047, '[]', '[]', '"Remembered."', NULL, '2026-12-31 04:18:42.94214+00');
INSERT INTO public.runs VALUES ('run_0663e651c7b041f68608f9e1d1c79f', '2026-12-31 04:18:45.940663+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'completed', '{}', 3, NULL, NULL, NULL, NULL, '2026-12-31 04:18:46.058521+00', NULL, 'sess_0663e651c7ccec71f312f69689bffa', 'helper', 1, 'anthropic:claude-sonnet-4-6', NULL, NULL, NULL, false, false, '{"code_mode":false,"code_limits":{"seconds":10.0,"memory_mb":128,"output_chars":20000,"calls":100},"tool_search":null,"workspace":false,"memory":true,"skills":[],"compaction":{"auto":true,"threshold":0.8,"keep_tokens":20000,"window":null,"instructions":""},"reminders":[],"model":"anthropic:claude-sonnet-4-6","fallback_models":[],"model_settings":{"max_tokens":null,"temperature":null,"top_p":null,"thinking":null},"instructions":"","connections":null,"allow_tools":null,"deny_tools":[],"tool_options":{},"max_parallel_calls":4,"host_tools":[],"ask_user":false,"sub_agents":[],"spawn_agents":false,"output_schema":null,"output_repairs":1,"budget":{"turns":50,"tokens":null,"cost_usd":null,"seconds":null},"patience":315360000.0,"agent":"helper","agent_version":1,"variables":{},"ancestors":[],"chore":null,"pinned":{}}', 2, 0, 0.09404050099999495, '[]', '[]', '"Remembered."', NULL, '2026-12-31 04:18:45.955935+00');
INSERT INTO public.runs VALUES ('run_0663e651cbcbb1b1e785b1657a9f22', '2026-12-31 04:18:46.20619+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'completed', '{}', 3, NULL, NULL, NULL, NULL, '2026-12-31 04:18:46.312228+00', NULL, 'sess_0663e651cbda5e51b40bea8f160ada', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, NULL, NULL, false, false, '{"code_mode":false,"code_limits":{"seconds":10.0,"memory_mb":128,"output_chars":20000,"calls":100},"tool_search":null,"workspace":false,"memory":true,"skills":[],"compaction":{"auto":true,"threshold":0.8,"keep_tokens":20000,"window":null,"instructions":""},"reminders":[],"model":"anthropic:claude-sonnet-4-6","fallback_models":[],"model_settings":{"max_tokens":null,"temperature":null,"top_p":null,"thinking":null},"instructions":"","connections":null,"allow_tools":null,"deny_tools":[],"tool_options":{},"max_parallel_calls":4,"host_tools":[],"ask_user":false,"sub_agents":[],"spawn_agents":false,"output_schema":null,"output_repairs":1,"budget":{"turns":50,"tokens":null,"cost_usd":null,"seconds":null},"patience":315360000.0,"agent":null,"agent_version":null,"variables":{},"ancestors":[],"chore":null,"pinned":{}}', 2, 0, 0.0803818690000071, '[]', '[]', '"Remembered."', NULL, '2026-12-31 04:18:46.221391+00');
INSERT INTO public.runs VALUES ('run_0663e651cdd8bfb1158ff78967c39d', '2026-12-31 04:18:46.342988+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'completed', '{}', 3, NULL, NULL, NULL, NULL, '2026-12-31 04:18:46.436084+00', NULL, 'sess_0663e651cdf085444118dcb005e6cc', 'helper', 1, 'anthropic:claude-sonnet-4-6', NULL, NULL, NULL, false, false, '{"code_mode":false,"code_limits":{"seconds":10.0,"memory_mb":128,"output_chars":20000,"calls":100},"tool_search":null,"workspace":false,"memory":true,"skills":[],"compaction":{"auto":true,"threshold":0.8,"keep_tokens":20000,"window":null,"instructions":""},"reminders":[],"model":"anthropic:claude-sonnet-4-6","fallback_models":[],"model_settings":{"max_tokens":null,"temperature":null,"top_p":null,"thinking":null},"instructions":"Bob''s own.","connections":null,"allow_tools":null,"deny_tools":[],"tool_options":{},"max_parallel_calls":4,"host_tools":[],"ask_user":false,"sub_agents":[],"spawn_agents":false,"output_schema":null,"output_repairs":1,"budget":{"turns":50,"tokens":null,"cost_usd":null,"seconds":null},"patience":315360000.0,"agent":"helper","agent_version":1,"variables":{},"ancestors":[],"chore":null,"pinned":{}}', 2, 0, 0.0688464140000633, '[]', '[]', '"Remembered."', NULL, '2026-12-31 04:18:46.357918+00');
INSERT INTO public.runs VALUES ('run_0663e651d284e496ccadaa95508327', '2026-12-31 04:18:46.648757+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'awaiting_approval', '{}', 3, NULL, NULL, 'run_0663e651d284e496ccadaa95508327', NULL, NULL, NULL, 'sess_0663e651d29ace265609da55bb56e8', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, NULL, NULL, false, false, '{"code_mode":false,"code_limits":{"seconds":10.0,"memory_mb":128,"output_chars":20000,"calls":100},"tool_search":null,"workspace":false,"memory":false,"skills":[],"compaction":{"auto":true,"threshold":0.8,"keep_tokens":20000,"window":null,"instructions":""},"reminders":[],"model":"anthropic:claude-sonnet-4-6","fallback_models":[],"model_settings":{"max_tokens":null,"temperature":null,"top_p":null,"thinking":null},"instructions":"","connections":null,"allow_tools":null,"deny_tools":[],"tool_options":{},"max_parallel_calls":4,"host_tools":[],"ask_user":false,"sub_agents":[],"spawn_agents":false,"output_schema":null,"output_repairs":1,"budget":{"turns":50,"tokens":null,"cost_usd":null,"seconds":null},"patience":315360000.0,"agent":null,"agent_version":null,"variables":{},"ancestors":[],"chore":null,"pinned":{}}', 2, 0, 0.14029262500002915, '[]', '[]', NULL, NULL, '2026-12-31 04:18:46.671804+00');
INSERT INTO public.runs VALUES ('run_0663e651d59f2581ef5cd184e0ae15', '2026-12-31 04:18:46.851247+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'awaiting_approval', '{}', 3, NULL, NULL, 'run_0663e651d59f2581ef5cd184e0ae15', NULL, NULL, NULL, 'sess_0663e651d5b1e5652fb06b7602ee0c', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, NULL, NULL, false, false, '{"code_mode":true,"code_limits":{"seconds":10.0,"memory_mb":128,"output_chars":20000,"calls":100},"tool_search":null,"workspace":false,"memory":false,"skills":[],"compaction":{"auto":true,"threshold":0.8,"keep_tokens":20000,"window":null,"instructions":""},"reminders":[],"model":"anthropic:claude-sonnet-4-6","fallback_models":[],"model_settings":{"max_tokens":null,"temperature":null,"top_p":null,"thinking":null},"instructions":"","connections":null,"allow_tools":null,"deny_tools":[],"tool_options":{},"max_parallel_calls":4,"host_tools":[],"ask_user":false,"sub_agents":[],"spawn_agents":false,"output_schema":null,"output_repairs":1,"budget":{"turns":50,"tokens":null,"cost_usd":null,"seconds":null},"patience":315360000.0,"agent":null,"agent_version":null,"variables":{},"ancestors":[],"chore":null,"pinned":{}}', 1, 0, 0.22652938600003836, '[]', '[]', NULL, NULL, '2026-12-31 04:18:46.869171+00');
INSERT INTO public.runs VALUES ('run_0663e651d9c742b17b6a245ee3924b', '2026-12-31 04:18:47.127686+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'awaiting_children', '{}', 3, NULL, NULL, 'run_0663e651d9c742b17b6a245ee3924b', NULL, NULL, NULL, 'sess_0663e651d9e98f36c77ec6e3e0887c', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, NULL, NULL, false, true, '{"code_mode":false,"code_limits":{"seconds":10.0,"memory_mb":128,"output_chars":20000,"calls":100},"tool_search":null,"workspace":false,"memory":false,"skills":[],"compaction":{"auto":true,"threshold":0.8,"keep_tokens":20000,"window":null,"instructions":""},"reminders":[],"model":"anthropic:claude-sonnet-4-6","fallback_models":[],"model_settings":{"max_tokens":null,"temperature":null,"top_p":null,"thinking":null},"instructions":"","connections":null,"allow_tools":null,"deny_tools":[],"tool_options":{},"max_parallel_calls":4,"host_tools":[],"ask_user":false,"sub_agents":["clerk"],"spawn_agents":false,"output_schema":null,"output_repairs":1,"budget":{"turns":50,"tokens":null,"cost_usd":null,"seconds":null},"patience":315360000.0,"agent":null,"agent_version":null,"variables":{},"ancestors":[],"chore":null,"pinned":{"sub_agents":[{"name":"clerk","description":"","version":1,"fields":{}}]}}', 1, 0, 0.07085665699992205, '[]', '[]', NULL, NULL, '2026-12-31 04:18:47.145914+00');
INSERT INTO public.runs VALUES ('run_0663e651dcd0cef8191133d2f2ec04', '2026-12-31 04:18:47.321068+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'awaiting_input', '{}', 3, NULL, NULL, 'run_0663e651dcd0cef8191133d2f2ec04', NULL, NULL, NULL, 'sess_0663e651dcdd579cd8da3a93f082d4', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, NULL, NULL, false, false, '{"code_mode":false,"code_limits":{"seconds":10.0,"memory_mb":128,"output_chars":20000,"calls":100},"tool_search":null,"workspace":false,"memory":false,"skills":[],"compaction":{"auto":true,"threshold":0.8,"keep_tokens":20000,"window":null,"instructions":""},"reminders":[],"model":"anthropic:claude-sonnet-4-6","fallback_models":[],"model_settings":{"max_tokens":null,"temperature":null,"top_p":null,"thinking":null},"instructions":"","connections":null,"allow_tools":null,"deny_tools":[],"tool_options":{},"max_parallel_calls":4,"host_tools":[],"ask_user":true,"sub_agents":[],"spawn_agents":false,"output_schema":null,"output_repairs":1,"budget":{"turns":50,"tokens":null,"cost_usd":null,"seconds":null},"patience":315360000.0,"agent":null,"agent_version":null,"variables":{},"ancestors":[],"chore":null,"pinned":{}}', 1, 0, 0.05776647800007595, '[]', '[]', NULL, NULL, '2026-12-31 04:18:47.335856+00');
INSERT INTO public.runs VALUES ('run_0663e651db329163348c797dc36b45', '2026-12-31 04:18:47.211793+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'awaiting_approval', '{}', 3, NULL, NULL, 'run_0663e651db329163348c797dc36b45', NULL, NULL, NULL, 'sess_0663e651db322cb6c453bca2f058bd', 'clerk', 1, 'anthropic:claude-sonnet-4-6', 'run_0663e651d9c742b17b6a245ee3924b', 'call_0663e651dadb66b93cb813e5d2a60f', 'run_0663e651d9c742b17b6a245ee3924b', false, false, '{"code_mode":false,"code_limits":{"seconds":10.0,"memory_mb":128,"output_chars":20000,"calls":100},"tool_search":null,"workspace":false,"memory":false,"skills":[],"compaction":{"auto":true,"threshold":0.8,"keep_tokens":20000,"window":null,"instructions":""},"reminders":[],"model":"anthropic:claude-sonnet-4-6","fallback_models":[],"model_settings":{"max_tokens":null,"temperature":null,"top_p":null,"thinking":null},"instructions":"","connections":null,"allow_tools":null,"deny_tools":[],"tool_options":{},"max_parallel_calls":4,"host_tools":[],"ask_user":false,"sub_agents":[],"spawn_agents":false,"output_schema":null,"output_repairs":1,"budget":{"turns":49,"tokens":null,"cost_usd":null,"seconds":null},"patience":315360000.0,"agent":"clerk","agent_version":1,"variables":{},"ancestors":[{"run_id":"run_0663e651d9c742b17b6a245ee3924b","session_id":"sess_0663e651d9e98f36c77ec6e3e0887c","agent":null,"budget":{"turns":50,"tokens":null,"cost_usd":null,"seconds":null},"allow_tools":null,"deny_tools":[]}],"chore":null,"pinned":{}}', 1, 0, 0.04112472199994954, '[]', '[]', NULL, NULL, '2026-12-31 04:18:47.24454+00');


INSERT INTO public.schedules VALUES ('sch_0663e651979af96208c4e12c75f9f9', '2026-12-31 04:18:42.796966+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', NULL, 'scribe', '@yearly', 'UTC', '{"input":"[[\"notes__write_note\", {\"key\": \"scheduled\", \"text\": \"hello\"}]]","variables":{},"session_id":null,"on_wait":"wait","expires_in":null}', '{}', 1, NULL, NULL, NULL);
INSERT INTO public.schedules VALUES ('sch_0663e65198011da04ae5e34e3fa8cb', '2026-12-31 04:18:42.817059+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', NULL, 'retired', '@yearly', 'UTC', '{"input":"[[\"notes__write_note\", {\"key\": \"scheduled\", \"text\": \"hello\"}]]","variables":{},"session_id":null,"on_wait":"wait","expires_in":null}', '{}', 1, NULL, NULL, NULL);
INSERT INTO public.schedules VALUES ('sch_0663e6519841a46a1ff24d301ab17d', '2026-12-31 04:18:42.832366+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', NULL, 'helper', '@yearly', 'UTC', '{"input":"[]","variables":{},"session_id":null,"on_wait":"wait","expires_in":null}', '{}', 1, '2027-01-01 00:00:00+00', NULL, NULL);


INSERT INTO public.sessions VALUES ('sess_0663e651d29ace265609da55bb56e8', '2026-12-31 04:18:46.64858+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', '[["myfiles__write_note", {"key": "run", "text": "hello"}], ["notes__write_note",', '{}', 4, 'run_0663e651d284e496ccadaa95508327', 'run_0663e651d284e496ccadaa95508327', NULL, 0, '{"context":{"tokens":120,"window":1000000}}');
INSERT INTO public.sessions VALUES ('sess_0663e6519968f446e0ef9d8022fec3', '2026-12-31 04:18:42.900905+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', '[["remember", {"text": "Ada likes tea."}]]', '{}', 4, NULL, 'run_0663e651993b4f8befe1d4133c151e', NULL, 0, '{"context":{"tokens":120,"window":1000000}}');
INSERT INTO public.sessions VALUES ('sess_0663e651d5b1e5652fb06b7602ee0c', '2026-12-31 04:18:46.851099+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', '[["run_code", {"code": "await myfiles__write_note(key=\"program\", text=\"before', '{}', 2, 'run_0663e651d59f2581ef5cd184e0ae15', 'run_0663e651d59f2581ef5cd184e0ae15', NULL, 0, '{"context":{"tokens":120,"window":1000000}}');
INSERT INTO public.sessions VALUES ('sess_0663e651c7ccec71f312f69689bffa', '2026-12-31 04:18:45.940514+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', '[["remember", {"text": "Ada works late."}]]', '{}', 4, NULL, 'run_0663e651c7b041f68608f9e1d1c79f', NULL, 0, '{"context":{"tokens":120,"window":1000000}}');
INSERT INTO public.sessions VALUES ('sess_0663e651d9e98f36c77ec6e3e0887c', '2026-12-31 04:18:47.127539+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', '[["delegate", {"agent": "clerk", "task": "[[\"notes__write_note\", {\"key\": \"c', '{}', 2, 'run_0663e651d9c742b17b6a245ee3924b', 'run_0663e651d9c742b17b6a245ee3924b', NULL, 0, '{"context":{"tokens":120,"window":1000000}}');
INSERT INTO public.sessions VALUES ('sess_0663e651ca0a11091fdf2ec6482f95', '2026-12-31 04:18:46.087238+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', '[["remember", {"text": "The old vault code is 1234."}]]', '{}', 4, NULL, 'run_0663e651c9ee4db34ea7ea52da995a', NULL, 0, '{"context":{"tokens":120,"window":1000000}}');
INSERT INTO public.sessions VALUES ('sess_0663e651db322cb6c453bca2f058bd', '2026-12-31 04:18:47.211613+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', '[["notes__write_note", {"key": "child", "text": "hello"}]]', '{}', 2, 'run_0663e651db329163348c797dc36b45', 'run_0663e651db329163348c797dc36b45', 'run_0663e651d9c742b17b6a245ee3924b', 0, '{"context":{"tokens":120,"window":1000000}}');
INSERT INTO public.sessions VALUES ('sess_0663e651cbda5e51b40bea8f160ada', '2026-12-31 04:18:46.206087+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', '[["remember", {"text": "Ada lives in Lyon."}]]', '{}', 4, NULL, 'run_0663e651cbcbb1b1e785b1657a9f22', NULL, 0, '{"context":{"tokens":120,"window":1000000}}');
INSERT INTO public.sessions VALUES ('sess_0663e651dcdd579cd8da3a93f082d4', '2026-12-31 04:18:47.32096+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', '[["ask_user", {"question": "Which colour?"}]]', '{}', 2, 'run_0663e651dcd0cef8191133d2f2ec04', 'run_0663e651dcd0cef8191133d2f2ec04', NULL, 0, '{"context":{"tokens":120,"window":1000000}}');
INSERT INTO public.sessions VALUES ('sess_0663e651cdf085444118dcb005e6cc', '2026-12-31 04:18:46.342844+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', '[["remember", {"text": "Bob likes coffee."}]]', '{}', 4, NULL, 'run_0663e651cdd8bfb1158ff78967c39d', NULL, 0, '{"context":{"tokens":120,"window":1000000}}');


INSERT INTO public.skill_files VALUES ('file_0663e65194acdf0e4f43a0815c5df1', '2026-12-31 04:18:42.590515+00', 'usr_0663e65190b3954dc27b77f3ece845', 'skill_0663e651948f825e66bdba39a5931d', 1, 'SKILL.md', '\x2d2d2d0a6e616d653a20726566756e64730a6465736372697074696f6e3a20557365207768656e206120637573746f6d65722061736b7320666f72206d6f6e6579206261636b2e0a2d2d2d0a426f622773206f776e2073746570732e0a');
INSERT INTO public.skill_files VALUES ('file_0663e6519671ca5d786a32a203f675', '2026-12-31 04:18:42.705892+00', NULL, 'skill_0663e65196696b0e72a9a31fef8d00', 1, 'SKILL.md', '\x2d2d2d0a6e616d653a20726566756e64730a6465736372697074696f6e3a20557365207768656e206120637573746f6d65722061736b7320666f72206d6f6e6579206261636b2e0a2d2d2d0a54686520636f6d70616e7927732073746570732e0a');


INSERT INTO public.skills VALUES ('skill_0663e651948f825e66bdba39a5931d', '2026-12-31 04:18:42.582443+00', 'usr_0663e65190b3954dc27b77f3ece845', 'usr_0663e65190b3954dc27b77f3ece845', 'bob', 'acme', 'refunds', 'Use when a customer asks for money back.', '["SKILL.md"]', 1, '2026-12-31 04:18:42.582381+00');
INSERT INTO public.skills VALUES ('skill_0663e65196696b0e72a9a31fef8d00', '2026-12-31 04:18:42.703756+00', 'everyone', NULL, NULL, NULL, 'refunds', 'Use when a customer asks for money back.', '["SKILL.md"]', 1, '2026-12-31 04:18:42.703712+00');


INSERT INTO public.teams VALUES ('team_0663e6518cb3b3c31e9c25444d1be9', '2026-12-31 04:18:42.067427+00', 'acme');


INSERT INTO public.tool_listings VALUES ('conn_0663e6518cd1c084389fd11a6f84d7', 1, '2026-12-31 04:18:42.270288+00', 1, 1, NULL, '[]', false);
INSERT INTO public.tool_listings VALUES ('conn_0663e6518f2652db8488b6d90d5dd8', 1, '2026-12-31 04:18:42.314984+00', 1, 1, NULL, '[]', false);
INSERT INTO public.tool_listings VALUES ('conn_0663e6518fdd21cbbdfa0ef87db0fc', 1, '2026-12-31 04:18:42.339416+00', 1, 1, NULL, '[]', false);
INSERT INTO public.tool_listings VALUES ('conn_0663e65190caa365b4f99fe6c5030b', 1, '2026-12-31 04:18:42.38411+00', 1, 1, NULL, '[]', false);


INSERT INTO public.tools VALUES ('conn_0663e6518cd1c084389fd11a6f84d7', 'read_note', true, 'ae5878fd4706880f9641f903a8889578b30ad5626739206bb67e569f06de9093', '{"description":"Read a note.","input_schema":{"type":"object","properties":{"key":{"type":"string"}},"required":["key"]},"annotations":{"readOnlyHint":true}}', 'ae5878fd4706880f9641f903a8889578b30ad5626739206bb67e569f06de9093', NULL);
INSERT INTO public.tools VALUES ('conn_0663e6518cd1c084389fd11a6f84d7', 'write_note', true, '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', '{"description":"Write a note.","input_schema":{"type":"object","properties":{"key":{"type":"string"},"text":{"type":"string"}},"required":["key","text"]}}', '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', NULL);
INSERT INTO public.tools VALUES ('conn_0663e6518cd1c084389fd11a6f84d7', 'echo', true, '16f59c4ff023647b0e24c433a02f4dfe4d869a58a8f7485e0ce674219b0fa617', '{"input_schema":{"type":"object","properties":{}},"annotations":{"readOnlyHint":true}}', '16f59c4ff023647b0e24c433a02f4dfe4d869a58a8f7485e0ce674219b0fa617', NULL);
INSERT INTO public.tools VALUES ('conn_0663e6518f2652db8488b6d90d5dd8', 'read_note', true, 'ae5878fd4706880f9641f903a8889578b30ad5626739206bb67e569f06de9093', '{"description":"Read a note.","input_schema":{"type":"object","properties":{"key":{"type":"string"}},"required":["key"]},"annotations":{"readOnlyHint":true}}', 'ae5878fd4706880f9641f903a8889578b30ad5626739206bb67e569f06de9093', NULL);
INSERT INTO public.tools VALUES ('conn_0663e6518f2652db8488b6d90d5dd8', 'write_note', true, '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', '{"description":"Write a note.","input_schema":{"type":"object","properties":{"key":{"type":"string"},"text":{"type":"string"}},"required":["key","text"]}}', '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', NULL);
INSERT INTO public.tools VALUES ('conn_0663e6518f2652db8488b6d90d5dd8', 'echo', true, '16f59c4ff023647b0e24c433a02f4dfe4d869a58a8f7485e0ce674219b0fa617', '{"input_schema":{"type":"object","properties":{}},"annotations":{"readOnlyHint":true}}', '16f59c4ff023647b0e24c433a02f4dfe4d869a58a8f7485e0ce674219b0fa617', NULL);
INSERT INTO public.tools VALUES ('conn_0663e6518fdd21cbbdfa0ef87db0fc', 'read_note', true, 'ae5878fd4706880f9641f903a8889578b30ad5626739206bb67e569f06de9093', '{"description":"Read a note.","input_schema":{"type":"object","properties":{"key":{"type":"string"}},"required":["key"]},"annotations":{"readOnlyHint":true}}', 'ae5878fd4706880f9641f903a8889578b30ad5626739206bb67e569f06de9093', NULL);
INSERT INTO public.tools VALUES ('conn_0663e6518fdd21cbbdfa0ef87db0fc', 'write_note', true, '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', '{"description":"Write a note.","input_schema":{"type":"object","properties":{"key":{"type":"string"},"text":{"type":"string"}},"required":["key","text"]}}', '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', NULL);
INSERT INTO public.tools VALUES ('conn_0663e6518fdd21cbbdfa0ef87db0fc', 'echo', true, '16f59c4ff023647b0e24c433a02f4dfe4d869a58a8f7485e0ce674219b0fa617', '{"input_schema":{"type":"object","properties":{}},"annotations":{"readOnlyHint":true}}', '16f59c4ff023647b0e24c433a02f4dfe4d869a58a8f7485e0ce674219b0fa617', NULL);
INSERT INTO public.tools VALUES ('conn_0663e65190caa365b4f99fe6c5030b', 'read_note', true, 'ae5878fd4706880f9641f903a8889578b30ad5626739206bb67e569f06de9093', '{"description":"Read a note.","input_schema":{"type":"object","properties":{"key":{"type":"string"}},"required":["key"]},"annotations":{"readOnlyHint":true}}', 'ae5878fd4706880f9641f903a8889578b30ad5626739206bb67e569f06de9093', NULL);
INSERT INTO public.tools VALUES ('conn_0663e65190caa365b4f99fe6c5030b', 'write_note', true, '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', '{"description":"Write a note.","input_schema":{"type":"object","properties":{"key":{"type":"string"},"text":{"type":"string"}},"required":["key","text"]}}', '5f1914330010089b1f55a26817efdbf9a16c2e03163a74cf1a298901eed83546', NULL);
INSERT INTO public.tools VALUES ('conn_0663e65190caa365b4f99fe6c5030b', 'echo', true, '16f59c4ff023647b0e24c433a02f4dfe4d869a58a8f7485e0ce674219b0fa617', '{"input_schema":{"type":"object","properties":{}},"annotations":{"readOnlyHint":true}}', '16f59c4ff023647b0e24c433a02f4dfe4d869a58a8f7485e0ce674219b0fa617', NULL);


INSERT INTO public.usage_records VALUES ('use_0663e651d8ac972dfa27674027b475', '2026-12-31 04:18:47.062189+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', 'call_0663e651d8ac972dfa27674027b475', NULL, NULL, 'myfiles.write_note', '{}', 0, 0, 0, 0, NULL, false, 2, 'succeeded', 21, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e6519c3cb58fd6f72bf369c398', '2026-12-31 04:18:43.085573+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651993b4f8befe1d4133c151e', 'sess_0663e6519968f446e0ef9d8022fec3', NULL, 'scribe', 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 2684, 'completed', 1, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651c5a84cb203b9c4f47eab87', '2026-12-31 04:18:45.850779+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651993b4f8befe1d4133c151e', 'sess_0663e6519968f446e0ef9d8022fec3', 'call_0663e651c5a84cb203b9c4f47eab87', 'scribe', NULL, 'deputize.remember', '{}', 0, 0, 0, 0, NULL, false, 8, 'succeeded', 2, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651c6bc9feff3fd88c73c7a32', '2026-12-31 04:18:45.870829+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651993b4f8befe1d4133c151e', 'sess_0663e6519968f446e0ef9d8022fec3', NULL, 'scribe', 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 12, 'completed', 3, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651c863a715694be8a19a1466', '2026-12-31 04:18:45.979125+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651c7b041f68608f9e1d1c79f', 'sess_0663e651c7ccec71f312f69689bffa', NULL, 'helper', 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 18, 'completed', 4, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651c8e561423ada83bbcaf035', '2026-12-31 04:18:46.030185+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651c7b041f68608f9e1d1c79f', 'sess_0663e651c7ccec71f312f69689bffa', 'call_0663e651c8e561423ada83bbcaf035', 'helper', NULL, 'deputize.remember', '{}', 0, 0, 0, 0, NULL, false, 4, 'succeeded', 5, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651c95bf39c0b71f96a260390', '2026-12-31 04:18:46.04267+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651c7b041f68608f9e1d1c79f', 'sess_0663e651c7ccec71f312f69689bffa', NULL, 'helper', 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 9, 'completed', 6, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651ca9ba8e083bfe5fad4348d', '2026-12-31 04:18:46.124516+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651c9ee4db34ea7ea52da995a', 'sess_0663e651ca0a11091fdf2ec6482f95', NULL, 'retired', 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 10, 'completed', 7, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651cae59baf3b854233e9eabc', '2026-12-31 04:18:46.158167+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651c9ee4db34ea7ea52da995a', 'sess_0663e651ca0a11091fdf2ec6482f95', 'call_0663e651cae59baf3b854233e9eabc', 'retired', NULL, 'deputize.remember', '{}', 0, 0, 0, 0, NULL, false, 3, 'succeeded', 8, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651cb4bee6ac0026622c1c265', '2026-12-31 04:18:46.169639+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651c9ee4db34ea7ea52da995a', 'sess_0663e651ca0a11091fdf2ec6482f95', NULL, 'retired', 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 10, 'completed', 9, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651cc6a666aaab0870e945b52', '2026-12-31 04:18:46.242982+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651cbcbb1b1e785b1657a9f22', 'sess_0663e651cbda5e51b40bea8f160ada', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 10, 'completed', 10, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651ccb7393cb21a7676e04b7d', '2026-12-31 04:18:46.282701+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651cbcbb1b1e785b1657a9f22', 'sess_0663e651cbda5e51b40bea8f160ada', 'call_0663e651ccb7393cb21a7676e04b7d', NULL, NULL, 'deputize.remember', '{}', 0, 0, 0, 0, NULL, false, 5, 'succeeded', 11, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651cd32a5053c0867b822ac83', '2026-12-31 04:18:46.294235+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651cbcbb1b1e785b1657a9f22', 'sess_0663e651cbda5e51b40bea8f160ada', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 10, 'completed', 12, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651ce7b7ba38318dde015a298', '2026-12-31 04:18:46.378419+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'run_0663e651cdd8bfb1158ff78967c39d', 'sess_0663e651cdf085444118dcb005e6cc', NULL, 'helper', 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 8, 'completed', 13, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651cec42709e093e951a14bbb', '2026-12-31 04:18:46.413285+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'run_0663e651cdd8bfb1158ff78967c39d', 'sess_0663e651cdf085444118dcb005e6cc', 'call_0663e651cec42709e093e951a14bbb', 'helper', NULL, 'deputize.remember', '{}', 0, 0, 0, 0, NULL, false, 4, 'succeeded', 14, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651cf28a1ecc06c5492c69275', '2026-12-31 04:18:46.422726+00', 'usr_0663e65190b3954dc27b77f3ece845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'bob', 'acme', 'run_0663e651cdd8bfb1158ff78967c39d', 'sess_0663e651cdf085444118dcb005e6cc', NULL, 'helper', 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 8, 'completed', 15, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651d065f654a33e7edcdb4563', '2026-12-31 04:18:46.629571+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', NULL, NULL, 'call_0663e651d065f654a33e7edcdb4563', NULL, NULL, 'hosted.write_note', '{}', 0, 0, 0, 0, NULL, false, 3, 'succeeded', 16, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651d35b5bd3507aac8a003875', '2026-12-31 04:18:46.697895+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 9, 'completed', 17, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651d3bc08b9841c2242c995dc', '2026-12-31 04:18:46.747236+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', 'call_0663e651d3bc08b9841c2242c995dc', NULL, NULL, 'myfiles.write_note', '{}', 0, 0, 0, 0, NULL, false, 4, 'succeeded', 18, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651d460ef3ec479127a7ea8d6', '2026-12-31 04:18:46.764827+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651d284e496ccadaa95508327', 'sess_0663e651d29ace265609da55bb56e8', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 9, 'completed', 19, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651d6537670c8737dc1409c8e', '2026-12-31 04:18:46.892466+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651d59f2581ef5cd184e0ae15', 'sess_0663e651d5b1e5652fb06b7602ee0c', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 10, 'completed', 20, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651da7f16f5f27774af6308d4', '2026-12-31 04:18:47.165774+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651d9c742b17b6a245ee3924b', 'sess_0663e651d9e98f36c77ec6e3e0887c', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 14, 'completed', 22, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651dc0ad342d604031afcbc1d', '2026-12-31 04:18:47.267073+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651db329163348c797dc36b45', 'sess_0663e651db322cb6c453bca2f058bd', NULL, 'clerk', 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 7, 'completed', 23, NULL, NULL, NULL);
INSERT INTO public.usage_records VALUES ('use_0663e651dd61664a3fd8ec67772ee8', '2026-12-31 04:18:47.354801+00', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'ada', 'acme', 'run_0663e651dcd0cef8191133d2f2ec04', 'sess_0663e651dcdd579cd8da3a93f082d4', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, '{}', 100, 20, 0, 0, 600000000, false, 13, 'completed', 24, NULL, NULL, NULL);


INSERT INTO public.usage_rollups VALUES ('agent/86400', 1798675200, '87991da8bc25f9f9d55264c1', NULL, NULL, NULL, NULL, NULL, 'scribe', NULL, 200, 40, 0, 0, 2, 1, 2, 1200, 0, 0, 0, 1, 8);
INSERT INTO public.usage_rollups VALUES ('agent/86400', 1798675200, '4ce57b3013c7f05ee5306527', NULL, NULL, NULL, NULL, NULL, 'helper', NULL, 400, 80, 0, 0, 4, 2, 4, 2400, 0, 0, 0, 2, 8);
INSERT INTO public.usage_rollups VALUES ('agent/86400', 1798675200, 'fd26cb852b1d262b1b663a27', NULL, NULL, NULL, NULL, NULL, 'retired', NULL, 200, 40, 0, 0, 2, 1, 2, 1200, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('agent/900', 1798690500, '87991da8bc25f9f9d55264c1', NULL, NULL, NULL, NULL, NULL, 'scribe', NULL, 200, 40, 0, 0, 2, 1, 2, 1200, 0, 0, 0, 1, 8);
INSERT INTO public.usage_rollups VALUES ('agent/900', 1798690500, '4ce57b3013c7f05ee5306527', NULL, NULL, NULL, NULL, NULL, 'helper', NULL, 400, 80, 0, 0, 4, 2, 4, 2400, 0, 0, 0, 2, 8);
INSERT INTO public.usage_rollups VALUES ('agent/900', 1798690500, 'fd26cb852b1d262b1b663a27', NULL, NULL, NULL, NULL, NULL, 'retired', NULL, 200, 40, 0, 0, 2, 1, 2, 1200, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('tool/86400', 1798675200, 'aa116202e210f05e55a41bdf', NULL, NULL, NULL, NULL, NULL, NULL, 'deputize.remember', 0, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 5, 24);
INSERT INTO public.usage_rollups VALUES ('tool/86400', 1798675200, 'ae3bdb50e60c2dfd625a0356', NULL, NULL, NULL, NULL, NULL, NULL, 'hosted.write_note', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('tool/900', 1798690500, 'aa116202e210f05e55a41bdf', NULL, NULL, NULL, NULL, NULL, NULL, 'deputize.remember', 0, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 5, 24);
INSERT INTO public.usage_rollups VALUES ('tool/900', 1798690500, 'ae3bdb50e60c2dfd625a0356', NULL, NULL, NULL, NULL, NULL, NULL, 'hosted.write_note', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('user/86400', 1798675200, 'c4603793b668369c3aa79a91', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e65190b3954dc27b77f3ece845', 'bob', NULL, NULL, NULL, 200, 40, 0, 0, 2, 1, 2, 1200, 0, 0, 0, 1, 4);
INSERT INTO public.usage_rollups VALUES ('user/900', 1798690500, 'c4603793b668369c3aa79a91', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e65190b3954dc27b77f3ece845', 'bob', NULL, NULL, NULL, 200, 40, 0, 0, 2, 1, 2, 1200, 0, 0, 0, 1, 4);
INSERT INTO public.usage_rollups VALUES ('team detail/86400', 1798675200, '1ee20dd0ee26108342a9184f', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', 'scribe', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('team detail/86400', 1798675200, '41479d361ef1f64524cdb845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, 'scribe', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 8);
INSERT INTO public.usage_rollups VALUES ('team detail/86400', 1798675200, '68594f0caf114586a6270986', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', 'helper', NULL, 400, 80, 0, 0, 4, 0, 4, 2400, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('team detail/86400', 1798675200, 'fd0bbab20dd2182e6eae60a8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, 'helper', 'deputize.remember', 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 2, 8);
INSERT INTO public.usage_rollups VALUES ('team detail/86400', 1798675200, 'ca0e5d6e91ad24c18d2d8374', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', 'retired', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('team detail/86400', 1798675200, '0c229be08faaa3c50a7d7ee9', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, 'retired', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('team detail/86400', 1798675200, 'd5c3b5c58b9c3b59a406accc', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, NULL, 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 5);
INSERT INTO public.usage_rollups VALUES ('team detail/86400', 1798675200, '884809d83d55fdf5a7085693', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, NULL, 'hosted.write_note', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('team detail/3600', 1798689600, '1ee20dd0ee26108342a9184f', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', 'scribe', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('team detail/3600', 1798689600, '41479d361ef1f64524cdb845', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, 'scribe', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 8);
INSERT INTO public.usage_rollups VALUES ('team detail/3600', 1798689600, '68594f0caf114586a6270986', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', 'helper', NULL, 400, 80, 0, 0, 4, 0, 4, 2400, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('team detail/3600', 1798689600, 'fd0bbab20dd2182e6eae60a8', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, 'helper', 'deputize.remember', 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 2, 8);
INSERT INTO public.usage_rollups VALUES ('team detail/3600', 1798689600, 'ca0e5d6e91ad24c18d2d8374', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', 'retired', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('team detail/3600', 1798689600, '0c229be08faaa3c50a7d7ee9', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, 'retired', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('team detail/3600', 1798689600, 'd5c3b5c58b9c3b59a406accc', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, NULL, 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 5);
INSERT INTO public.usage_rollups VALUES ('team detail/3600', 1798689600, '884809d83d55fdf5a7085693', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, NULL, 'hosted.write_note', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, 'c1ad43f179d36c1a22ebfdb6', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', 'anthropic:claude-sonnet-4-6', 'scribe', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, '94f5b147f5ac0f24fa746b95', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, 'scribe', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 8);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, '2a3490f56fa73df80cb9240a', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', 'anthropic:claude-sonnet-4-6', 'helper', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, 'dc92ad558ce0a24b9592f379', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, 'helper', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 4);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, '8b4c9dd910a14492ee3fb93c', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', 'anthropic:claude-sonnet-4-6', 'retired', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, 'ca4505aca0fef7acb66bb4f6', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, 'retired', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, '692848281a077e5eef6afa9a', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, NULL, 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 5);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, '4da462f7907e4d79c1317e21', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e65190b3954dc27b77f3ece845', 'bob', 'anthropic:claude-sonnet-4-6', 'helper', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, '40011a67693d706ef80490d3', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e65190b3954dc27b77f3ece845', 'bob', NULL, 'helper', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 4);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, 'e54171d8f33e92b613137363', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, NULL, 'hosted.write_note', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, 'c1ad43f179d36c1a22ebfdb6', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', 'anthropic:claude-sonnet-4-6', 'scribe', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, '94f5b147f5ac0f24fa746b95', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, 'scribe', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 8);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, '2a3490f56fa73df80cb9240a', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', 'anthropic:claude-sonnet-4-6', 'helper', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, 'dc92ad558ce0a24b9592f379', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, 'helper', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 4);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, '8b4c9dd910a14492ee3fb93c', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', 'anthropic:claude-sonnet-4-6', 'retired', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, 'ca4505aca0fef7acb66bb4f6', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, 'retired', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, '692848281a077e5eef6afa9a', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, NULL, 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 5);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, '4da462f7907e4d79c1317e21', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e65190b3954dc27b77f3ece845', 'bob', 'anthropic:claude-sonnet-4-6', 'helper', NULL, 200, 40, 0, 0, 2, 0, 2, 1200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, '40011a67693d706ef80490d3', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e65190b3954dc27b77f3ece845', 'bob', NULL, 'helper', 'deputize.remember', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 4);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, 'e54171d8f33e92b613137363', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, NULL, 'hosted.write_note', 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 3);
INSERT INTO public.usage_rollups VALUES ('total/86400', 1798675200, '01337f9d0595c87cc22f6030', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1600, 320, 0, 0, 16, 8, 16, 9600, 0, 0, 0, 8, 33);
INSERT INTO public.usage_rollups VALUES ('total/900', 1798690500, '01337f9d0595c87cc22f6030', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1600, 320, 0, 0, 16, 8, 16, 9600, 0, 0, 0, 8, 33);
INSERT INTO public.usage_rollups VALUES ('team/86400', 1798675200, '7a987c3a657a1d0b04c1ac4e', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, NULL, NULL, 1600, 320, 0, 0, 16, 8, 16, 9600, 0, 0, 0, 8, 33);
INSERT INTO public.usage_rollups VALUES ('team/900', 1798690500, '7a987c3a657a1d0b04c1ac4e', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, NULL, NULL, 1600, 320, 0, 0, 16, 8, 16, 9600, 0, 0, 0, 8, 33);
INSERT INTO public.usage_rollups VALUES ('model/86400', 1798675200, 'd259ce1683f33dd82026c2b8', NULL, NULL, NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, NULL, 1600, 320, 0, 0, 16, 0, 16, 9600, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('model/86400', 1798675200, '01337f9d0595c87cc22f6030', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0, 0, 8, 33);
INSERT INTO public.usage_rollups VALUES ('model/900', 1798690500, 'd259ce1683f33dd82026c2b8', NULL, NULL, NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, NULL, 1600, 320, 0, 0, 16, 0, 16, 9600, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('model/900', 1798690500, '01337f9d0595c87cc22f6030', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0, 0, 8, 33);
INSERT INTO public.usage_rollups VALUES ('agent/86400', 1798675200, '01337f9d0595c87cc22f6030', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 700, 140, 0, 0, 7, 4, 7, 4200, 0, 0, 0, 4, 14);
INSERT INTO public.usage_rollups VALUES ('agent/86400', 1798675200, '11123c4bbb85e37df9090299', NULL, NULL, NULL, NULL, NULL, 'clerk', NULL, 100, 20, 0, 0, 1, 0, 1, 600, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('agent/900', 1798690500, '01337f9d0595c87cc22f6030', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 700, 140, 0, 0, 7, 4, 7, 4200, 0, 0, 0, 4, 14);
INSERT INTO public.usage_rollups VALUES ('agent/900', 1798690500, '11123c4bbb85e37df9090299', NULL, NULL, NULL, NULL, NULL, 'clerk', NULL, 100, 20, 0, 0, 1, 0, 1, 600, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('tool/86400', 1798675200, '01337f9d0595c87cc22f6030', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1600, 320, 0, 0, 16, 0, 16, 9600, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('tool/86400', 1798675200, 'fc7e50a6273a0570ff011d3b', NULL, NULL, NULL, NULL, NULL, NULL, 'myfiles.write_note', 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 2, 6);
INSERT INTO public.usage_rollups VALUES ('tool/900', 1798690500, '01337f9d0595c87cc22f6030', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1600, 320, 0, 0, 16, 0, 16, 9600, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('tool/900', 1798690500, 'fc7e50a6273a0570ff011d3b', NULL, NULL, NULL, NULL, NULL, NULL, 'myfiles.write_note', 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 2, 6);
INSERT INTO public.usage_rollups VALUES ('team model/86400', 1798675200, '52cc58439c12c5ab23b7aabd', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, NULL, 1600, 320, 0, 0, 16, 0, 16, 9600, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('team model/86400', 1798675200, '7a987c3a657a1d0b04c1ac4e', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0, 0, 8, 33);
INSERT INTO public.usage_rollups VALUES ('team model/3600', 1798689600, '52cc58439c12c5ab23b7aabd', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, NULL, 1600, 320, 0, 0, 16, 0, 16, 9600, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('team model/3600', 1798689600, '7a987c3a657a1d0b04c1ac4e', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0, 0, 8, 33);
INSERT INTO public.usage_rollups VALUES ('user/86400', 1798675200, '4a6414b6fb2f9294fc686921', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, NULL, NULL, 1400, 280, 0, 0, 14, 7, 14, 8400, 0, 0, 0, 7, 29);
INSERT INTO public.usage_rollups VALUES ('user/900', 1798690500, '4a6414b6fb2f9294fc686921', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, NULL, NULL, 1400, 280, 0, 0, 14, 7, 14, 8400, 0, 0, 0, 7, 29);
INSERT INTO public.usage_rollups VALUES ('team detail/86400', 1798675200, '52cc58439c12c5ab23b7aabd', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, NULL, 700, 140, 0, 0, 7, 0, 7, 4200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('team detail/86400', 1798675200, 'aea1262ca83cb80b08c7f2b0', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, NULL, 'myfiles.write_note', 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 2, 6);
INSERT INTO public.usage_rollups VALUES ('team detail/86400', 1798675200, '89b666b9c835f7ea8981b462', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', 'clerk', NULL, 100, 20, 0, 0, 1, 0, 1, 600, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('team detail/3600', 1798689600, '52cc58439c12c5ab23b7aabd', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', NULL, NULL, 700, 140, 0, 0, 7, 0, 7, 4200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('team detail/3600', 1798689600, 'aea1262ca83cb80b08c7f2b0', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, NULL, NULL, 'myfiles.write_note', 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 2, 6);
INSERT INTO public.usage_rollups VALUES ('team detail/3600', 1798689600, '89b666b9c835f7ea8981b462', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', NULL, NULL, 'anthropic:claude-sonnet-4-6', 'clerk', NULL, 100, 20, 0, 0, 1, 0, 1, 600, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, '0c5f74f65be396dce98697f2', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', 'anthropic:claude-sonnet-4-6', NULL, NULL, 700, 140, 0, 0, 7, 0, 7, 4200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, '71ccd42a55c499fe2cadc112', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, NULL, 'myfiles.write_note', 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 2, 6);
INSERT INTO public.usage_rollups VALUES ('user detail/86400', 1798675200, '8d5e45756394f377bce5ec5d', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', 'anthropic:claude-sonnet-4-6', 'clerk', NULL, 100, 20, 0, 0, 1, 0, 1, 600, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, '0c5f74f65be396dce98697f2', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', 'anthropic:claude-sonnet-4-6', NULL, NULL, 700, 140, 0, 0, 7, 0, 7, 4200, 0, 0, 0, 0, 0);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, '71ccd42a55c499fe2cadc112', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', NULL, NULL, 'myfiles.write_note', 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 2, 6);
INSERT INTO public.usage_rollups VALUES ('user detail/3600', 1798689600, '8d5e45756394f377bce5ec5d', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'usr_0663e6518cb3fe018e2d2a2fe8fae8', 'ada', 'anthropic:claude-sonnet-4-6', 'clerk', NULL, 100, 20, 0, 0, 1, 0, 1, 600, 0, 0, 0, 0, 0);


INSERT INTO public.users VALUES ('usr_0663e6518cb3fe018e2d2a2fe8fae8', '2026-12-31 04:18:42.067566+00', 'host', 'ada', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'member', false, false);
INSERT INTO public.users VALUES ('usr_0663e65190b3954dc27b77f3ece845', '2026-12-31 04:18:42.329554+00', 'host', 'bob', 'team_0663e6518cb3b3c31e9c25444d1be9', 'acme', 'member', false, false);


INSERT INTO public.webhooks VALUES ('whk_0663e65199094279a426352215f2c8', '2026-12-31 04:18:42.876393+00', 'http://127.0.0.1:36059/hooks/T0/B0/u7Gq2LxW9sKe4Vb1', '', '["quota.reached"]', NULL, false, NULL, 'v1.3fac7693d538.LQc4b811yT1gHREkrbw3b5aiwQ4oNQlg6JTOiPChica/PWC8d2tv8JOqQTAhfymIIfZyIj381W7ousFWeXpaG2KIrxYlbYYjX+dm5MFG', NULL, NULL);


ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);


ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT pk_accounts PRIMARY KEY (id);


ALTER TABLE ONLY public.agent_versions
    ADD CONSTRAINT pk_agent_versions PRIMARY KEY (id);


ALTER TABLE ONLY public.agents
    ADD CONSTRAINT pk_agents PRIMARY KEY (id);


ALTER TABLE ONLY public.agui_threads
    ADD CONSTRAINT pk_agui_threads PRIMARY KEY (id);


ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT pk_approvals PRIMARY KEY (id);


ALTER TABLE ONLY public.calls
    ADD CONSTRAINT pk_calls PRIMARY KEY (id);


ALTER TABLE ONLY public.compactions
    ADD CONSTRAINT pk_compactions PRIMARY KEY (id);


ALTER TABLE ONLY public.connections
    ADD CONSTRAINT pk_connections PRIMARY KEY (id);


ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT pk_credentials PRIMARY KEY (id);


ALTER TABLE ONLY public.deployment
    ADD CONSTRAINT pk_deployment PRIMARY KEY (id);


ALTER TABLE ONLY public.erasures
    ADD CONSTRAINT pk_erasures PRIMARY KEY (id);


ALTER TABLE ONLY public.events
    ADD CONSTRAINT pk_events PRIMARY KEY (id);


ALTER TABLE ONLY public.files
    ADD CONSTRAINT pk_files PRIMARY KEY (id);


ALTER TABLE ONLY public.gateway_clients
    ADD CONSTRAINT pk_gateway_clients PRIMARY KEY (id);


ALTER TABLE ONLY public.gateway_grants
    ADD CONSTRAINT pk_gateway_grants PRIMARY KEY (id);


ALTER TABLE ONLY public.gateway_tokens
    ADD CONSTRAINT pk_gateway_tokens PRIMARY KEY (id);


ALTER TABLE ONLY public.gateway_uncollected
    ADD CONSTRAINT pk_gateway_uncollected PRIMARY KEY (id);


ALTER TABLE ONLY public.holders
    ADD CONSTRAINT pk_holders PRIMARY KEY (id);


ALTER TABLE ONLY public.idempotency_records
    ADD CONSTRAINT pk_idempotency_records PRIMARY KEY (id);


ALTER TABLE ONLY public.invitations
    ADD CONSTRAINT pk_invitations PRIMARY KEY (id);


ALTER TABLE ONLY public.last_commits
    ADD CONSTRAINT pk_last_commits PRIMARY KEY (id);


ALTER TABLE ONLY public.ledger_chains
    ADD CONSTRAINT pk_ledger_chains PRIMARY KEY (id);


ALTER TABLE ONLY public.ledger_entries
    ADD CONSTRAINT pk_ledger_entries PRIMARY KEY (id);


ALTER TABLE ONLY public.ledger_keys
    ADD CONSTRAINT pk_ledger_keys PRIMARY KEY (id);


ALTER TABLE ONLY public.ledger_names
    ADD CONSTRAINT pk_ledger_names PRIMARY KEY (chain);


ALTER TABLE ONLY public.ledger_salts
    ADD CONSTRAINT pk_ledger_salts PRIMARY KEY (id);


ALTER TABLE ONLY public.memories
    ADD CONSTRAINT pk_memories PRIMARY KEY (id);


ALTER TABLE ONLY public.messages
    ADD CONSTRAINT pk_messages PRIMARY KEY (id);


ALTER TABLE ONLY public.oauth_flows
    ADD CONSTRAINT pk_oauth_flows PRIMARY KEY (id);


ALTER TABLE ONLY public.oauth_registrations
    ADD CONSTRAINT pk_oauth_registrations PRIMARY KEY (id);


ALTER TABLE ONLY public.oauth_revocations
    ADD CONSTRAINT pk_oauth_revocations PRIMARY KEY (id);


ALTER TABLE ONLY public.quota_notices
    ADD CONSTRAINT pk_quota_notices PRIMARY KEY (quota_id, payer_id);


ALTER TABLE ONLY public.quotas
    ADD CONSTRAINT pk_quotas PRIMARY KEY (id);


ALTER TABLE ONLY public.rule_sets
    ADD CONSTRAINT pk_rule_sets PRIMARY KEY (scope);


ALTER TABLE ONLY public.rules
    ADD CONSTRAINT pk_rules PRIMARY KEY (id);


ALTER TABLE ONLY public.runs
    ADD CONSTRAINT pk_runs PRIMARY KEY (id);


ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT pk_schedules PRIMARY KEY (id);


ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT pk_sessions PRIMARY KEY (id);


ALTER TABLE ONLY public.sign_in_attempts
    ADD CONSTRAINT pk_sign_in_attempts PRIMARY KEY (id);


ALTER TABLE ONLY public.skill_files
    ADD CONSTRAINT pk_skill_files PRIMARY KEY (id);


ALTER TABLE ONLY public.skills
    ADD CONSTRAINT pk_skills PRIMARY KEY (id);


ALTER TABLE ONLY public.teams
    ADD CONSTRAINT pk_teams PRIMARY KEY (id);


ALTER TABLE ONLY public.tool_listings
    ADD CONSTRAINT pk_tool_listings PRIMARY KEY (connection_id);


ALTER TABLE ONLY public.tools
    ADD CONSTRAINT pk_tools PRIMARY KEY (connection_id, name);


ALTER TABLE ONLY public.unread_messages
    ADD CONSTRAINT pk_unread_messages PRIMARY KEY (id);


ALTER TABLE ONLY public.usage_records
    ADD CONSTRAINT pk_usage_records PRIMARY KEY (id);


ALTER TABLE ONLY public.usage_rollups
    ADD CONSTRAINT pk_usage_rollups PRIMARY KEY (series, start, key);


ALTER TABLE ONLY public.users
    ADD CONSTRAINT pk_users PRIMARY KEY (id);


ALTER TABLE ONLY public.webhook_deliveries
    ADD CONSTRAINT pk_webhook_deliveries PRIMARY KEY (id);


ALTER TABLE ONLY public.webhooks
    ADD CONSTRAINT pk_webhooks PRIMARY KEY (id);


ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT uq_accounts_email UNIQUE (email);


ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT uq_credentials_digest UNIQUE (digest);


ALTER TABLE ONLY public.invitations
    ADD CONSTRAINT uq_invitations_digest UNIQUE (digest);


ALTER TABLE ONLY public.invitations
    ADD CONSTRAINT uq_invitations_email UNIQUE (email);


ALTER TABLE ONLY public.ledger_keys
    ADD CONSTRAINT uq_ledger_keys_generation UNIQUE (generation);


ALTER TABLE ONLY public.oauth_flows
    ADD CONSTRAINT uq_oauth_flows_connection_id UNIQUE (connection_id);


ALTER TABLE ONLY public.oauth_flows
    ADD CONSTRAINT uq_oauth_flows_state_digest UNIQUE (state_digest);


ALTER TABLE ONLY public.oauth_flows
    ADD CONSTRAINT uq_oauth_flows_ticket_digest UNIQUE (ticket_digest);


ALTER TABLE ONLY public.teams
    ADD CONSTRAINT uq_teams_name UNIQUE (name);


ALTER TABLE ONLY public.usage_records
    ADD CONSTRAINT uq_usage_records_position UNIQUE ("position");


CREATE UNIQUE INDEX ix_accounts_issuer_subject ON public.accounts USING btree (issuer, subject);


CREATE UNIQUE INDEX ix_accounts_user_id ON public.accounts USING btree (user_id);


CREATE UNIQUE INDEX ix_agent_versions_agent_id_version ON public.agent_versions USING btree (agent_id, version);


CREATE INDEX ix_agent_versions_user_id ON public.agent_versions USING btree (user_id);


CREATE UNIQUE INDEX ix_agents_scope_name ON public.agents USING btree (scope, name);


CREATE INDEX ix_agents_user_id ON public.agents USING btree (user_id);


CREATE UNIQUE INDEX ix_agui_threads_user_id_name ON public.agui_threads USING btree (user_id, name);


CREATE INDEX ix_approvals_approver_team_id_id ON public.approvals USING btree (approver_team_id, id);


CREATE INDEX ix_approvals_call_id ON public.approvals USING btree (call_id);


CREATE INDEX ix_approvals_decider_id ON public.approvals USING btree (decider_id) WHERE (decider_id IS NOT NULL);


CREATE INDEX ix_approvals_run_id_id ON public.approvals USING btree (run_id, id);


CREATE INDEX ix_approvals_status_id ON public.approvals USING btree (status, id);


CREATE INDEX ix_approvals_team_id ON public.approvals USING btree (team, id);


CREATE INDEX ix_approvals_team_status_id ON public.approvals USING btree (team, status, id);


CREATE INDEX ix_approvals_user_id ON public.approvals USING btree ("user", id);


CREATE INDEX ix_approvals_user_id_id ON public.approvals USING btree (user_id, id);


CREATE INDEX ix_approvals_user_id_status_id ON public.approvals USING btree (user_id, status, id);


CREATE INDEX ix_approvals_user_status_id ON public.approvals USING btree ("user", status, id);


CREATE INDEX ix_calls_holder ON public.calls USING btree (holder) WHERE (holder IS NOT NULL);


CREATE INDEX ix_calls_let_in ON public.calls USING btree (user_id) WHERE ((holder IS NOT NULL) OR (queued_at IS NOT NULL));


CREATE INDEX ix_calls_parked_on ON public.calls USING btree (parked_on) WHERE (parked_on IS NOT NULL);


CREATE INDEX ix_calls_parked_until ON public.calls USING btree (parked_until) WHERE (parked_until IS NOT NULL);


CREATE INDEX ix_calls_queued_at ON public.calls USING btree (queued_at) WHERE (queued_at IS NOT NULL);


CREATE UNIQUE INDEX ix_calls_run_id_slot ON public.calls USING btree (run_id, slot) WHERE (run_id IS NOT NULL);


CREATE INDEX ix_calls_run_id_status ON public.calls USING btree (run_id, status) WHERE (run_id IS NOT NULL);


CREATE INDEX ix_calls_session_id_id ON public.calls USING btree (session_id, id) WHERE (session_id IS NOT NULL);


CREATE INDEX ix_calls_status_id ON public.calls USING btree (status, id);


CREATE INDEX ix_calls_team_id ON public.calls USING btree (team, id) WHERE (team IS NOT NULL);


CREATE INDEX ix_calls_team_status_id ON public.calls USING btree (team, status, id) WHERE (team IS NOT NULL);


CREATE INDEX ix_calls_user_id ON public.calls USING btree ("user", id);


CREATE INDEX ix_calls_user_id_id ON public.calls USING btree (user_id, id);


CREATE INDEX ix_calls_user_id_status_id ON public.calls USING btree (user_id, status, id);


CREATE INDEX ix_calls_user_status_id ON public.calls USING btree ("user", status, id);


CREATE UNIQUE INDEX ix_compactions_session_id_position ON public.compactions USING btree (session_id, "position");


CREATE INDEX ix_compactions_user_id ON public.compactions USING btree (user_id);


CREATE INDEX ix_connections_breaker_until ON public.connections USING btree (breaker_until) WHERE (breaker_until IS NOT NULL);


CREATE INDEX ix_connections_care_at ON public.connections USING btree (care_at) WHERE (care_at IS NOT NULL);


CREATE INDEX ix_connections_status_id ON public.connections USING btree (status, id);


CREATE INDEX ix_connections_team_id ON public.connections USING btree (team, id);


CREATE INDEX ix_connections_user_id ON public.connections USING btree ("user", id);


CREATE UNIQUE INDEX ix_connections_user_id_name ON public.connections USING btree (user_id, name);


CREATE INDEX ix_credentials_expires_at ON public.credentials USING btree (expires_at);


CREATE INDEX ix_credentials_maker_id ON public.credentials USING btree (maker_id);


CREATE INDEX ix_credentials_user_id ON public.credentials USING btree (user_id);


CREATE UNIQUE INDEX ix_events_run_id_run_step ON public.events USING btree (run_id, run_step);


CREATE UNIQUE INDEX ix_events_user_id_user_step ON public.events USING btree (user_id, user_step);


CREATE UNIQUE INDEX ix_files_session_id_path ON public.files USING btree (session_id, path);


CREATE INDEX ix_files_user_id ON public.files USING btree (user_id);


CREATE INDEX ix_gateway_clients_forget_at ON public.gateway_clients USING btree (forget_at);


CREATE INDEX ix_gateway_grants_expires_at ON public.gateway_grants USING btree (expires_at);


CREATE INDEX ix_gateway_grants_user_id_id ON public.gateway_grants USING btree (user_id, id);


CREATE INDEX ix_gateway_tokens_expires_at ON public.gateway_tokens USING btree (expires_at);


CREATE INDEX ix_gateway_tokens_grant_id ON public.gateway_tokens USING btree (grant_id);


CREATE INDEX ix_gateway_tokens_user_id ON public.gateway_tokens USING btree (user_id);


CREATE INDEX ix_gateway_uncollected_user_id ON public.gateway_uncollected USING btree (user_id);


CREATE INDEX ix_idempotency_records_created_at ON public.idempotency_records USING btree (created_at);


CREATE INDEX ix_idempotency_records_user_id ON public.idempotency_records USING btree (user_id);


CREATE INDEX ix_invitations_user ON public.invitations USING btree ("user");


CREATE INDEX ix_invitations_user_id ON public.invitations USING btree (user_id);


CREATE INDEX ix_ledger_chains_team_id_id ON public.ledger_chains USING btree (team_id, id) WHERE (team_id IS NOT NULL);


CREATE INDEX ix_ledger_chains_user_id_id ON public.ledger_chains USING btree (user_id, id) WHERE (user_id IS NOT NULL);


CREATE UNIQUE INDEX ix_ledger_entries_chain_step ON public.ledger_entries USING btree (chain, step);


CREATE INDEX ix_ledger_entries_created_at ON public.ledger_entries USING btree (created_at);


CREATE INDEX ix_ledger_entries_kind_id ON public.ledger_entries USING btree (kind, id);


CREATE INDEX ix_ledger_entries_run_id_id ON public.ledger_entries USING btree (run_id, id) WHERE (run_id IS NOT NULL);


CREATE INDEX ix_ledger_entries_session_id_id ON public.ledger_entries USING btree (session_id, id) WHERE (session_id IS NOT NULL);


CREATE INDEX ix_ledger_entries_team_id_id ON public.ledger_entries USING btree (team_id, id) WHERE (team_id IS NOT NULL);


CREATE INDEX ix_ledger_entries_user_id_id ON public.ledger_entries USING btree (user_id, id) WHERE (user_id IS NOT NULL);


CREATE INDEX ix_ledger_names_team ON public.ledger_names USING btree (team);


CREATE INDEX ix_ledger_names_user ON public.ledger_names USING btree ("user");


CREATE INDEX ix_ledger_salts_tool_id ON public.ledger_salts USING btree (tool, id) WHERE (tool IS NOT NULL);


CREATE UNIQUE INDEX ix_memories_user_id_agent ON public.memories USING btree (user_id, agent);


CREATE UNIQUE INDEX ix_messages_session_id_position ON public.messages USING btree (session_id, "position");


CREATE INDEX ix_messages_user_id ON public.messages USING btree (user_id);


CREATE INDEX ix_oauth_flows_expires_at ON public.oauth_flows USING btree (expires_at);


CREATE INDEX ix_oauth_registrations_key ON public.oauth_registrations USING btree (key);


CREATE INDEX ix_oauth_revocations_due_at ON public.oauth_revocations USING btree (due_at);


CREATE UNIQUE INDEX ix_quotas_subject_metric_period ON public.quotas USING btree (subject, metric, period);


CREATE INDEX ix_rule_sets_user_id ON public.rule_sets USING btree (user_id);


CREATE INDEX ix_rules_connection_id_digest ON public.rules USING btree (connection_id, digest);


CREATE INDEX ix_rules_scope_connection_id ON public.rules USING btree (scope, connection_id);


CREATE INDEX ix_rules_user_id ON public.rules USING btree (user_id);


CREATE INDEX ix_runs_agent_id ON public.runs USING btree (agent, id);


CREATE INDEX ix_runs_agent_status_id ON public.runs USING btree (agent, status, id);


CREATE INDEX ix_runs_holder ON public.runs USING btree (holder) WHERE (holder IS NOT NULL);


CREATE INDEX ix_runs_let_in ON public.runs USING btree (user_id) WHERE ((holder IS NOT NULL) OR (queued_at IS NOT NULL));


CREATE INDEX ix_runs_model_id ON public.runs USING btree (model, id);


CREATE INDEX ix_runs_parent_run_id ON public.runs USING btree (parent_run_id) WHERE (parent_run_id IS NOT NULL);


CREATE INDEX ix_runs_parked_on ON public.runs USING btree (parked_on) WHERE (parked_on IS NOT NULL);


CREATE INDEX ix_runs_parked_until ON public.runs USING btree (parked_until) WHERE (parked_until IS NOT NULL);


CREATE INDEX ix_runs_queued_at ON public.runs USING btree (queued_at) WHERE (queued_at IS NOT NULL);


CREATE INDEX ix_runs_root_run_id ON public.runs USING btree (root_run_id) WHERE (root_run_id IS NOT NULL);


CREATE INDEX ix_runs_session_id_id ON public.runs USING btree (session_id, id);


CREATE INDEX ix_runs_status_id ON public.runs USING btree (status, id);


CREATE INDEX ix_runs_team_id ON public.runs USING btree (team, id) WHERE (team IS NOT NULL);


CREATE INDEX ix_runs_team_status_id ON public.runs USING btree (team, status, id) WHERE (team IS NOT NULL);


CREATE INDEX ix_runs_user_id ON public.runs USING btree ("user", id);


CREATE INDEX ix_runs_user_id_id ON public.runs USING btree (user_id, id);


CREATE INDEX ix_runs_user_id_status_id ON public.runs USING btree (user_id, status, id);


CREATE INDEX ix_runs_user_status_id ON public.runs USING btree ("user", status, id);


CREATE INDEX ix_schedules_next_run_at ON public.schedules USING btree (next_run_at) WHERE (next_run_at IS NOT NULL);


CREATE INDEX ix_schedules_user_id_id ON public.schedules USING btree (user_id, id);


CREATE INDEX ix_sessions_team_id ON public.sessions USING btree (team, id);


CREATE INDEX ix_sessions_user_id ON public.sessions USING btree ("user", id);


CREATE INDEX ix_sessions_user_id_id ON public.sessions USING btree (user_id, id);


CREATE UNIQUE INDEX ix_skill_files_skill_id_version_path ON public.skill_files USING btree (skill_id, version, path);


CREATE INDEX ix_skill_files_user_id ON public.skill_files USING btree (user_id);


CREATE UNIQUE INDEX ix_skills_shelf_name ON public.skills USING btree (shelf, name);


CREATE INDEX ix_skills_user_id ON public.skills USING btree (user_id);


CREATE INDEX ix_unread_messages_run_id ON public.unread_messages USING btree (run_id);


CREATE INDEX ix_unread_messages_user_id ON public.unread_messages USING btree (user_id);


CREATE INDEX ix_usage_records_created_at ON public.usage_records USING btree (created_at);


CREATE INDEX ix_usage_records_run_id ON public.usage_records USING btree (run_id) WHERE (run_id IS NOT NULL);


CREATE INDEX ix_usage_records_unfed ON public.usage_records USING btree (id) WHERE ("position" IS NULL);


CREATE INDEX ix_usage_records_user_id_created_at ON public.usage_records USING btree (user_id, created_at);


CREATE INDEX ix_usage_records_user_id_position ON public.usage_records USING btree (user_id, "position");


CREATE INDEX ix_usage_rollups_team_id_series_start ON public.usage_rollups USING btree (team_id, series, start) WHERE (team_id IS NOT NULL);


CREATE INDEX ix_usage_rollups_user_id_series_start ON public.usage_rollups USING btree (user_id, series, start) WHERE (user_id IS NOT NULL);


CREATE INDEX ix_users_team_id ON public.users USING btree (team_id);


CREATE UNIQUE INDEX ix_users_user_namespace ON public.users USING btree ("user", namespace);


CREATE INDEX ix_webhook_deliveries_created_at ON public.webhook_deliveries USING btree (created_at);


CREATE INDEX ix_webhook_deliveries_user_id ON public.webhook_deliveries USING btree (user_id);


CREATE INDEX ix_webhook_deliveries_webhook_id_due_at ON public.webhook_deliveries USING btree (webhook_id, due_at) WHERE (due_at IS NOT NULL);


CREATE INDEX ix_webhook_deliveries_webhook_id_id ON public.webhook_deliveries USING btree (webhook_id, id);


ALTER TABLE ONLY public.gateway_tokens
    ADD CONSTRAINT fk_gateway_tokens_grant_id FOREIGN KEY (grant_id) REFERENCES public.gateway_grants(id) ON DELETE CASCADE;


ALTER TABLE ONLY public.oauth_flows
    ADD CONSTRAINT fk_oauth_flows_connection_id FOREIGN KEY (connection_id) REFERENCES public.connections(id) ON DELETE CASCADE;


ALTER TABLE ONLY public.rules
    ADD CONSTRAINT fk_rules_connection_id FOREIGN KEY (connection_id) REFERENCES public.connections(id) ON DELETE CASCADE;


ALTER TABLE ONLY public.tool_listings
    ADD CONSTRAINT fk_tool_listings_connection_id FOREIGN KEY (connection_id) REFERENCES public.connections(id) ON DELETE CASCADE;


ALTER TABLE ONLY public.tools
    ADD CONSTRAINT fk_tools_connection_id FOREIGN KEY (connection_id) REFERENCES public.connections(id) ON DELETE CASCADE;


