/**
 * What a page says for each error code: what happened, and what the person can do.
 * `{cause}` is the first sentence of the API's message, which names the thing at fault. `{detail}` is all of it, for
 * codes whose message already gives a fix that a person can carry out. tests/console/test_error_codes.py finds gaps.
 */

const same = (sentence: string, codes: string) =>
  Object.fromEntries(
    codes
      .trim()
      .split(/\s+/)
      .map((code) => [code, sentence]),
  );

export const SENTENCES: Record<string, string> = {
  // Any request
  not_found: "This no longer exists, or is not yours to see. Go back to the list, and choose again.",
  edit_conflict:
    "Someone else changed this while you were editing. Add what you want to keep, and save again to replace it.",
  changed_meanwhile: "Someone else changed this at the same moment. Try again.",
  idempotency_conflict:
    "This was first sent before you last signed in. Check whether it was done before you try again.",
  internal_error: "Something went wrong in the service. Try again, and tell its operator if it keeps happening.",
  commit_unclear: "This may or may not have been saved. Try again without changing anything.",
  rate_limited: "You have made too many requests. Wait a minute, and try again.",
  query_timeout: "That took too long. Choose a shorter period, or add a filter.",
  search_not_ready: "The sessions are still being prepared for search. Try again in a minute.",
  invalid_cursor: "This list has changed. Reload the page.",
  cross_site_request: "This page is not at the service's own address. Open it there, and try again.",
  ...same(
    "The service is busy or restarting, and nothing was saved. Try again shortly.",
    `database_busy database_unavailable compute_unavailable shutting_down stopping too_many_bytes_in_flight
     too_many_large_replies too_many_open_requests too_many_streams rules_changed queue_unavailable`,
  ),
  ...same("The request did not arrive whole. Check your network, and try again.", "incomplete_body request_timeout"),
  ...same("That is too much to send at once. Make it smaller.", "json_too_deep too_many_values too_complex"),
  headers_too_large: "The browser sent too much with this request. Shorten the filters, or clear this site's cookies.",
  ...same(
    "The service cannot read something that it has stored. Tell its operator.",
    "encryption_key_missing secret_damaged ledger_damaged",
  ),
  ...same("{detail}", "invalid_request body_too_large invalid_schema invalid_url invalid_range purge_failed"),

  // Signing in, people and teams
  ...same("You are signed out. Reload the page, and sign in again.", "unauthenticated invalid_credential"),
  not_a_session: "You are not signed in through this browser, so there is nothing to sign out of.",
  issuer_unreachable: "Your sign-in could not be checked just now. Try again shortly.",
  admin_only: "Only an admin can do this. Ask one.",
  ...same("You are not allowed to do this. Ask an admin.", "missing_scope cannot_make_credentials"),
  last_admin: "{detail}",
  user_disabled: "This account is disabled. An admin can enable it under Settings, Users.",
  team_disabled: "This team is suspended. The service's admin can resume it under Settings, Teams.",
  team_erased: "That team was erased. To use its name again, make a new team under Settings, Teams.",
  team_erasing: "That team is still being erased. Try again in a few minutes.",
  team_required: "Every user here must be in a team. An admin can choose one under Settings, Users.",
  team_conflict: "That person is not in that team. Choose only the person, or only the team.",
  other_team: "You can do this only for your own team.",
  invalid_role: "A team admin needs a team. Choose one.",
  ambiguous_user: "Several people have had that name. Add a team to the filters.",
  similar_name: "{cause} Choose that one from the list.",
  invalid_key: "{cause} Change that, and try again.",
  name_taken: "{cause} Choose another name.",
  ...same(
    "{detail}",
    `read_only owner_only own_team set_by_operator reserved_team reserved_user user_erased too_many_users too_many_keys
     too_many_invitations too_many_attempts invitation_expired invitation_outdated login_link_expired no_account
     no_password not_invited passwords_off wrong_password provider_failed sign_in_refused subject_taken unknown_team
     unknown_user`,
  ),

  // Connections and servers
  not_in_directory: "That server is no longer in the directory. Reload the page, and choose again.",
  credentials_required: "This server needs a key. Choose API key under Sign-in, and paste it.",
  oauth_metadata_not_found:
    "This server asks who you are, and offers no page to sign in on. Choose API key under Sign-in, and paste its key.",
  credentials_rejected: "The server refused these credentials. Check them, and enter them again.",
  needs_authorization: "This connection is not signed in. Reconnect it.",
  connection_disabled: "This connection is disabled. Enable it from the menu on its page.",
  connection_changed: "Its credentials were replaced meanwhile. Reconnect.",
  not_oauth: "This connection has no page to sign in on. Replace its credentials instead.",
  not_refreshable: "This connection's token cannot be renewed. Reconnect it, or replace its credentials.",
  ...same(
    "Signing in took too long, or was begun again elsewhere. Connect again.",
    "flow_ended flow_expired invalid_ticket",
  ),
  server_not_listed: "This server is not on the list of those that you may use. Choose a listed one, or ask an admin.",
  unknown_server: "{cause} Choose a listed server, or give a URL.",
  server_in_use: "{cause} Delete those first, or stop them with the server.",
  secrets_required: "Stored secrets are never sent to a new address. Enter them again, or untick them.",
  missing_variable: "{cause} Fill in each one.",
  unknown_variable: "{cause} Reload the page, and try again.",
  return_url_not_allowed: "Signing in cannot return to this page. Ask the service's operator to allow its address.",
  url_required: "{cause} Enter the API's address under URL.",
  not_a_rest_api: "{cause} Choose a REST API.",
  ...same(
    "{detail}",
    "invalid_openapi no_document openapi_too_large openapi_unavailable server_changed unknown_operation",
  ),
  digest_mismatch: "The tool has changed again. Close this, and review it once more.",
  ...same("{cause} Check its name under Connections.", "unknown_connection unknown_tool invalid_tool_name"),
  ...same(
    "{detail}",
    `access_refused address_not_allowed bad_reply blocked breaker_open client_missing client_rejected client_required
     disconnected grant_refused handshake_refused invalid_auth invalid_private_key invalid_server issuer_changed
     issuer_mismatch listing_refused no_authorization_endpoint not_an_mcp_server not_mcp not_remote pkce_not_advertised
     process_failed redirected reply_too_large resource_mismatch server_did_not_start server_error server_in_file
     server_not_allowed server_redirects server_unreachable sign_in_required stdio_dir_unusable team_admin_only timeout
     token_not_stored too_many_connections too_many_servers too_many_tools unreachable unsafe_endpoint wrong_user`,
  ),

  // Calls, approvals and rules
  already_decided: "{cause} Your decision was not applied.",
  not_awaiting_input: "This question is no longer open. Reload the page to see what is waiting now.",
  invalid_input: "The answer does not fit the form. Check each field, and answer again.",
  invalid_host: "{cause} Approve it once instead.",
  no_session: "This call is in no session. Approve it once, or always.",
  outcome_not_stored:
    "The call was sent, and its result could not be stored. Check on the server before you repeat it.",
  too_many_rules: "{cause} Delete some, or join several with a *.",
  ...same(
    "{detail}",
    `approver_required call_in_run denied_by_policy invalid_arguments invalid_rule result_withheld task_cancelled task_lost
     too_many_calls too_many_rule_tests`,
  ),

  // Agents, runs and sessions
  unknown_agent: "{detail} Choose another, or save it under Agents.",
  unknown_skill: "{cause} Take it off the agent's skills, or add it under Agents, Skills.",
  unknown_version: "{cause} Choose another.",
  version_outdated: "{cause} Copy it into a draft, under Versions.",
  draft_pending: "This agent has a draft. Publish or discard it first.",
  skill_in_use: "Some agents cannot run without this skill. Take it off their skills first, or tick the box above.",
  agent_in_use:
    "Some agents delegate to this one, and cannot run without it. Change them first, or tick the box above.",
  breaks_schedules:
    "This version has a new placeholder, and some schedules give no value for it. Edit them first, or tick the box above.",
  ...same("{detail}", "draft_outdated live_rules not_a_placeholder"),
  unencodable_text: "The text has a broken character. Type it again, or paste it as plain text.",
  invalid_cron: "{detail}",
  provider_key_missing:
    "{cause} An admin can add the team's key under Settings, Models, or the operator one for everyone.",
  ...same(
    "{cause} Ask the service's operator, or choose another model.",
    "provider_not_installed provider_url_invalid",
  ),
  queue_full: "Too many of your runs are queued. Let some finish, or stop them.",
  ...same(
    "{detail}",
    `agent_busy agent_not_allowed cancelled compaction_failed file_changed file_too_large images_unsupported interrupted
     invalid_agent invalid_image invalid_output invalid_path invalid_schedule invalid_sharing invalid_skill invalid_upload
     memory_full model_refused nothing_to_compact operator_skill output_cut_short output_incomplete override_not_allowed
     path_taken private_dependency run_finished schedule_busy session_busy session_of_other_team
     session_of_sub_agent shared_dependency
     skill_changed skill_gone skill_too_large summary_rejected thinking_ignored too_many_agents too_many_messages
     too_many_schedules too_many_skills transform_failed unknown_model unusable_schema window_assumed
     workspace_full`,
  ),

  // Quotas, model keys, webhooks and the ledger
  quota_exceeded: "{detail} Quotas are listed under Usage.",
  quota_exists: "There is already such a quota. Edit that one instead.",
  invalid_limit: "This limit must be a whole number.",
  unpriced_model: "{cause} Choose another model, or ask the operator to give this one a price.",
  webhook_disabled: "This webhook is disabled. Enable it first.",
  ...same(
    "{detail}",
    `quota_too_high report_too_large invalid_model_key unknown_provider wrong_provider too_many_webhooks erased
     unknown_digest`,
  ),
};
