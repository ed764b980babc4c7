"""Call one Vault as one identity."""

from collections.abc import Callable
from typing import Any

import confold
from confold_vault.api import Adapter, Answer
from confold_vault.settings import Auth, Server
from confold_vault.tokens import GivenToken, Login


class Client:
    def __init__(self, server: Server, auth: Auth) -> None:
        self._server = server
        self._tokens = GivenToken() if auth.method == "token" else Login(server, auth)

    def call(self, request: confold.Request, action: Callable[[Adapter], Any]) -> Answer:
        """Return the answer to one of hvac's methods, with a new token if the old one is dead.

        Vault checks the token before it does anything, so even a write is safe to send again.
        """
        token = self._tokens.get(request)
        answer: Answer = action(Adapter(request, self._server, token))
        if answer.bad_token and (fresh := self._tokens.get(request, rejected=token)) != token:
            answer = action(Adapter(request, self._server, fresh))
        if answer.bad_token:
            raise confold.DeniedError(
                "the token is invalid or has expired. Log in again, and check the namespace."
            )
        return answer
