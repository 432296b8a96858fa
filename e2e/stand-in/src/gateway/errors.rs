//! S3's errors, with CubeFS's statuses and codes.

use crate::http::Response;

/// HTTP status, code and message.
#[derive(Debug, PartialEq)]
pub struct S3Error(u16, &'static str, &'static str);

pub const BAD_HEADER: S3Error = S3Error(
    400,
    "AuthorizationHeaderError",
    "The authorization header that you provided is not valid.",
);
pub const BAD_QUERY: S3Error = S3Error(
    400,
    "AuthorizationQueryError",
    "The query parameters that provide authentication information is not valid.",
);
pub const BAD_PARAMETER: S3Error = S3Error(
    400,
    "AuthorizationParameterError",
    "The credential or date is mal-formed.",
);
pub const EXPIRED: S3Error = S3Error(400, "ExpiredToken", "The provided token has expired.");
pub const SKEWED: S3Error = S3Error(
    400,
    "RequestTimeTooSkewed",
    "The difference between the request time and the server's time is too large.",
);
pub const INVALID_ACCESS_KEY: S3Error = S3Error(
    403,
    "InvalidAccessKeyId",
    "The access key Id you provided does not exist in our records.",
);
pub const WRONG_SIGNATURE: S3Error = S3Error(
    403,
    "SignatureDoesNotMatch",
    "The request signature we calculated does not match the signature you provided.",
);
pub const ACCESS_DENIED: S3Error = S3Error(403, "AccessDenied", "Access Denied");
pub const NO_BUCKET: S3Error = S3Error(404, "NoSuchBucket", "The specified bucket does not exist.");
pub const NO_KEY: S3Error = S3Error(404, "NoSuchKey", "The specified key does not exist.");
pub const INTERNAL: S3Error = S3Error(
    500,
    "InternalError",
    "The masters or the data partitions are unavailable.",
);
pub const UNSUPPORTED: S3Error = S3Error(
    501,
    "NotImplemented",
    "The stand-in lacks this call or kind of signature.",
);

impl S3Error {
    pub fn response(&self, resource: &str, request_id: &str) -> Response {
        let Self(status, code, message) = self;
        let resource = resource.replace('&', "&amp;").replace('<', "&lt;");
        let details = format!("<Resource>{resource}</Resource><RequestId>{request_id}</RequestId>");
        Response::xml(
            *status,
            &format!("<Error><Code>{code}</Code><Message>{message}</Message>{details}</Error>"),
        )
    }
}
