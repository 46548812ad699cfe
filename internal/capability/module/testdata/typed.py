"""The type checker must object to each line marked as wrong, and to no other."""

from capabilities import CapabilityError, class_, crm, odd


def use() -> str:
    lead: crm.FindLeadResult = crm.find_lead(email="a", limit=None, stage="won")
    crm.send_mail(from_={"name": "Ann"}, content_type="text/plain")
    crm.list(ids=[1, "a"])
    crm.call("unlisted", {"any": lead["id"] + 1})
    class_.ping()
    odd.str(anything=1)
    odd.cycle(next={"next": 1})
    crm.find_lead(email=1)  # wrong
    crm.find_lead()  # wrong
    crm.find_lead(email="a", emial="a")  # wrong
    crm.find_lead(email="a", stage="lost")  # wrong
    crm.find_lead(email="a", stage=None)  # wrong
    crm.send_mail(from_={"name": 1})  # wrong
    odd.text(choice="other")  # wrong
    lead["id"].upper()  # wrong
    return CapabilityError("A", "b").code
