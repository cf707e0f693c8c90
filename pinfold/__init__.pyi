from pinfold.core.events import Event as Event
from pinfold.core.messages import Image as Image
from pinfold.core.session import SessionError as SessionError
from pinfold.core.tool import Arguments as Arguments
from pinfold.core.tool import Tool as Tool
from pinfold.core.tool import ToolContext as ToolContext
from pinfold.core.tool import ToolError as ToolError
from pinfold.core.tool import ToolResult as ToolResult
from pinfold.errors import SetupError as SetupError
from pinfold.harness.agent import Agent as Agent
from pinfold.harness.function_tool import FunctionTool as FunctionTool
from pinfold.harness.runs import AgentBusy as AgentBusy
from pinfold.harness.runs import Outcome as Outcome
from pinfold.harness.sdk import open_agent as open_agent
from pinfold.isolation import Policy as Policy

__version__: str
