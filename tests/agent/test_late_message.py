async def test_a_message_queued_while_the_runs_end_is_recorded_is_answered(agent_with, monkeypatch):
    async with agent_with(["One.", "Two."]) as agent:
        late = ["And this"]

        async def bring_home():
            if agent.last_text and late:
                agent.steer(late.pop())

        monkeypatch.setattr(agent.sandbox, "bring_home", bring_home)
        assert (await agent.prompt("This")).text == "Two."
        assert not agent.queues
