"""Signs a URL again with AWS's own code, at the time that the URL names, and prints the result.

Usage: real_signer.py URL. The keys come from AWS_ACCESS_KEY_ID and its companions.
"""

import base64
import os
import sys
from datetime import UTC, datetime
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.session import Session


def sign(url: str, query: dict[str, str]) -> str:
    if query["Action"] == "kafka-cluster:Connect":
        token, _ = MSKAuthTokenProvider.generate_auth_token("eu-west-1")
        return base64.urlsafe_b64decode(token + "==").decode()
    own = {name: value for name, value in query.items() if not name.startswith("X-Amz-")}
    request = AWSRequest(method="GET", url=url.partition("?")[0], params=own)
    SigV4QueryAuth(Session().get_credentials(), "sts", "eu-north-1", expires=900).add_auth(request)
    return str(request.url)


def main() -> None:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    url = sys.argv[1]
    query = dict(parse_qsl(urlsplit(url).query))
    signed_at = datetime.strptime(query["X-Amz-Date"], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
    with patch("botocore.auth.get_current_datetime", return_value=signed_at):
        print(sign(url, query))


main()
