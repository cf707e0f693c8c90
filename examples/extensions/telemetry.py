"""OpenTelemetry spans for each run, model request and tool call, a script's calls included.

Needs `opentelemetry-api`, and a tracer provider such as `opentelemetry-instrument` sets up.
Prompts, arguments and results are left out.
"""

from opentelemetry import trace

from pinfold import extensions as on


def setup(pinfold: on.Extension) -> None:
    tracer = trace.get_tracer("pinfold")
    spans: dict[tuple[str, str], trace.Span] = {}
    run, chat = ("run", ""), ("chat", "")

    def begin(key: tuple[str, str], parent: tuple[str, str], operation: str, subject: str) -> None:
        context = trace.set_span_in_context(spans[parent]) if parent in spans else None
        attributes = {"gen_ai.operation.name": operation}
        spans[key] = tracer.start_span(f"{operation} {subject}", context, attributes=attributes)

    def end(key: tuple[str, str], failed: bool) -> None:
        if span := spans.pop(key, None):
            span.set_status(trace.StatusCode.ERROR if failed else trace.StatusCode.UNSET)
            span.end()

    @pinfold.on(on.BeforeAgentStart)
    def run_begins(event: on.BeforeAgentStart) -> None:
        begin(run, run, "invoke_agent", "pinfold")

    @pinfold.on(on.AgentSettled)
    def run_ends(event: on.AgentSettled) -> None:
        end(run, event.error_message is not None)

    @pinfold.on(on.MessageStart)
    def answer_begins(event: on.MessageStart) -> None:
        if isinstance(event.message, on.AssistantMessage):
            begin(chat, run, "chat", event.message.model)

    @pinfold.on(on.MessageEnd)
    def answer_ends(event: on.MessageEnd) -> None:
        if isinstance(answer := event.message, on.AssistantMessage):
            usage = answer.usage
            prompt = usage.input + usage.cache_read + usage.cache_write
            spans[chat].set_attribute("gen_ai.usage.input_tokens", prompt)
            spans[chat].set_attribute("gen_ai.usage.output_tokens", usage.output)
            end(chat, answer.stop_reason == "error")

    @pinfold.on(on.ToolExecutionStart)
    def call_begins(event: on.ToolExecutionStart) -> None:
        parent = ("call", event.parent_tool_call_id) if event.parent_tool_call_id else run
        begin(("call", event.tool_call_id), parent, "execute_tool", event.tool_name)

    @pinfold.on(on.ToolExecutionEnd)
    def call_ends(event: on.ToolExecutionEnd) -> None:
        end(("call", event.tool_call_id), event.is_error)

    @pinfold.on(on.SessionShutdown)
    def flush(event: on.SessionShutdown) -> None:
        # The command exits without running `atexit` functions, where exporters flush by default.
        if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
            force_flush()
