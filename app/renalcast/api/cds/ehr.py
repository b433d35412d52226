"""The parts of one worker that deal with an EHR."""

from renalcast.api.cds.outbound import Outbound
from renalcast.api.cds.prefetch import queries
from renalcast.api.cds.tokens import TokenVerifier
from renalcast.api.settings import Settings
from renalcast.fhir.codes import load_codes


class Ehr:
    """A faulty code table or key file is raised here, at start-up."""

    def __init__(self, settings: Settings) -> None:
        self.codes = load_codes(settings.fhir_codes)
        self.queries = queries(self.codes)
        self.outbound = Outbound()
        self.tokens = TokenVerifier(settings.cds_clients, self.outbound)
